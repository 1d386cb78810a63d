"""Everything that the cloud wants of one site. Its uplink sends whatever of this has changed."""

from collections.abc import Sequence

import sqlalchemy as sa

from sixc_cloud.machines.found import revoked_found, runs_sixc
from sixc_cloud.machines.records import joined_at_site
from sixc_cloud.platform.feature import Feature
from sixc_core.protocol.wire import Desired, Message, Names, Roster


def orders_for(
    connection: sa.Connection, features: Sequence[Feature], gateway_id: int, now: int
) -> list[Message]:
    return overridden(connection, features, gateway_id, stored_orders(connection, features, gateway_id, now))


def overridden(
    connection: sa.Connection, features: Sequence[Feature], gateway_id: int, orders: list[Message]
) -> list[Message]:
    for override in (each for feature in features for each in feature.overrides):
        orders = override(connection, gateway_id, orders)
    return orders


def withheld(connection: sa.Connection, features: Sequence[Feature]) -> dict[int, str]:
    """By device id: why no change reaches it."""
    return dict(pair for each in features if each.withheld for pair in each.withheld(connection).items())


def stored_orders(
    connection: sa.Connection, features: Sequence[Feature], gateway_id: int, now: int
) -> list[Message]:
    """Without the overrides, such as what the site has kept through a restore."""
    everything = joined_at_site(connection, gateway_id)
    devices = [each for each in everything if runs_sixc(each)]
    wanted = {name: load(connection, gateway_id) for each in features for name, load in each.desired.items()}
    versions = {"": ""} | {device.key: device.config_version for device in devices}  # "" is the gateway
    return [
        Roster({device.key: device.verifier for device in devices}),
        *(
            Desired(key, version, **{name: values[key] for name, values in wanted.items() if key in values})
            for key, version in versions.items()
        ),
        Names({each.key: each.name for each in everything}, revoked_found(connection, gateway_id)),
        *(order for each in features for load in each.orders for order in load(connection, gateway_id, now)),
    ]
