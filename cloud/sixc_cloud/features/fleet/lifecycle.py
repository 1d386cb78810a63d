"""What happens to a machine after it is enrolled: new names and tags, revocation, removal and deletion."""

from collections.abc import Collection

import sqlalchemy as sa

from sixc_cloud.features.alerts.incidents import AlertStatus
from sixc_cloud.features.alerts.stale import resolve_revoked
from sixc_cloud.features.commands.records import cancel_pending
from sixc_cloud.features.config import state as config
from sixc_cloud.features.config.pushes.launch import follow_tags
from sixc_cloud.features.registry.tables import model_versions
from sixc_cloud.ingest.ledger import tallies
from sixc_cloud.machines.found import is_found, runs_sixc
from sixc_cloud.machines.lookup import DELETED, Machine, by_id, lookup
from sixc_cloud.machines.tables import former_sites, join_tokens, machines
from sixc_cloud.machines.tags import set_tags, tags_of
from sixc_cloud.platform.db.tables import metadata
from sixc_cloud.platform.errors import ConflictError
from sixc_cloud.readings.tables import channels, deletions, streams
from sixc_core.data.names import check_machine_name
from sixc_core.errors import ConfigError

MAX_TAGS = 16


def rename(connection: sa.Connection, machine: Machine, name: str) -> None:
    """The machine goes by its key, and need not hear of it."""
    if lookup(connection, machine.kind, check_machine_name(name)):
        raise ConflictError(f"there is a {machine.kind} {name} already")
    connection.execute(machines.update().where(machines.c.id == machine.id).values(name=name))


def retag(connection: sa.Connection, machine: Machine, wanted: Collection[str], now: int) -> bool:
    """Say whether that changed anything."""
    if len(set(wanted)) > MAX_TAGS:
        raise ConfigError(f"a {machine.kind} can have at most {MAX_TAGS} tags")
    had = set(tags_of(connection, machine.id))
    with config.renewing(connection, [machine] if machine.kind == "device" else []):
        set_tags(connection, machine.id, wanted)
        if machine.kind == "device":
            follow_tags(connection, machine, set(wanted) - had, had - set(wanted), now)
    return had != set(wanted)


def revoke(connection: sa.Connection, machine: Machine, now: int) -> list[AlertStatus]:
    """Its history stays, for whoever joins under its name again. Gives the alerts that end with it."""
    since = machine.revoked_at or now
    gone = {"verifier": None, "revoked_at": since, "online_until": 0, "clash": False, "entrance": None}
    connection.execute(machines.update().where(machines.c.id == machine.id).values(gone))
    unused = (join_tokens.c.machine_id == machine.id) & join_tokens.c.used_by.is_(None)
    connection.execute(join_tokens.delete().where(unused))
    cancel_pending(connection, machine.id, "the device was revoked", now)
    return resolve_revoked(connection, machine, now)


def remove(connection: sa.Connection, machine: Machine) -> None:
    """For a name that was enrolled by mistake."""
    if not is_removable(connection, machine):
        or_delete = ", or delete it with `sixc delete`" if machine.kind == "device" else ""
        raise ConflictError(
            f"{machine.name} has joined or has readings, so it is kept: revoke it instead{or_delete}"
        )
    _delete_records(connection, machine)
    connection.execute(machines.delete().where(machines.c.id == machine.id))


def delete_device(connection: sa.Connection, device: Machine, now: int) -> bool:
    """All but its readings, which take longer. Its row stays under another kind, so that its key is known.

    What its queues still hold is then dropped on arrival, and its gateway keeps it out.
    False for another vendor's device that is sending: it would be found again at once, so it stays.
    """
    if not is_found(device):
        revoke(connection, device, now)
    _delete_records(connection, device, spared=(streams, channels, tallies, deletions, former_sites))
    if _is_sending(connection, device, now):
        return False
    gone = {
        "kind": DELETED,
        "name": f"{device.name} (deleted, {device.key})",
        "verifier": None,
        "health": None,
    }
    connection.execute(machines.update().where(machines.c.id == device.id).values(gone))
    return True


def effect_of_deleting(connection: sa.Connection, device: Machine, now: int) -> str:
    if runs_sixc(device):
        return "It is shut out, and needs a new join token to return. Its own rules go on running, unwatched."
    if _is_sending(connection, device, now):
        return "It is still sending, so it stays listed with a new history. To be rid of it, revoke it first."
    return (
        "If it sends again, it appears as a new device." if is_found(device) and not device.revoked_at else ""
    )


def _is_sending(connection: sa.Connection, device: Machine, now: int) -> bool:
    is_online = is_found(device) and device.online_until > now
    return bool(is_online and by_id(connection, device.gateway_id).online_until > now)


def _delete_records(connection: sa.Connection, machine: Machine, spared: Collection[sa.Table] = ()) -> None:
    """A model that learned from it may be running elsewhere, and stays."""
    connection.execute(model_versions.update().filter_by(device_id=machine.id).values(device_id=None))
    for table in reversed(metadata.sorted_tables):
        for link in table.foreign_keys:
            if link.references(machines) and table not in spared:
                connection.execute(table.delete().where(link.parent == machine.id))


def is_removable(connection: sa.Connection, machine: Machine) -> bool:
    used = sa.exists().where(join_tokens.c.machine_id == machine.id, join_tokens.c.used_by.is_not(None))
    has_readings = sa.exists().where(streams.c.device_id == machine.id)
    return not connection.scalar(sa.select(used | has_readings))
