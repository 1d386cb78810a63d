"""Everything that the cloud wants of one site. Its uplink sends whatever of this has changed."""

import sqlalchemy as sa

from sixc_cloud.features.alerts.rules import rules_for_site
from sixc_cloud.features.commands.records import pending_at_site
from sixc_cloud.features.config.state import layers_for
from sixc_cloud.features.recovery.kept import load_kept, with_kept
from sixc_cloud.features.rollouts import placements
from sixc_cloud.features.sites.reports import watched
from sixc_cloud.features.upgrades.records import wanted_at_site
from sixc_cloud.machines.found import revoked_found, runs_sixc
from sixc_cloud.machines.tables import machines
from sixc_core.protocol.wire import Desired, Message, Names, Roster


def orders_for(connection: sa.Connection, gateway_id: int, now: int) -> list[Message]:
    return with_kept(stored_orders(connection, gateway_id, now), load_kept(connection, gateway_id))


def stored_orders(connection: sa.Connection, gateway_id: int, now: int) -> list[Message]:
    """Without what the site has kept through a restore."""
    joined = (machines.c.gateway_id == gateway_id) & machines.c.verifier.is_not(None)
    everything = connection.execute(sa.select(machines).where(joined).order_by(machines.c.id)).all()
    devices = [each for each in everything if runs_sixc(each)]
    roster = Roster({device.key: device.verifier for device in devices})
    layers = layers_for(connection, devices)
    releases = wanted_at_site(connection, gateway_id)
    models = placements.wanted_at_site(connection, gateway_id)
    desired = [Desired("", release=releases.get("", ""))] + [
        Desired(
            device.key,
            device.config_version,
            layers[device.id],
            releases.get(device.key, ""),
            models=models.get(device.key, {}),
        )
        for device in devices
    ]
    return [
        roster,
        *desired,
        *pending_at_site(connection, gateway_id, now),
        Names({each.key: each.name for each in everything}, revoked_found(connection, gateway_id)),
        *watched(connection, gateway_id, now),
        rules_for_site(connection, everything),
    ]
