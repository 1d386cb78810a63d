"""What happens to a machine after it is enrolled: a new name, revocation, removal and deletion."""

from collections.abc import Collection

import sqlalchemy as sa

from sixc_cloud.ingest.ledger import tallies
from sixc_cloud.machines.enrolment import join_tokens
from sixc_cloud.machines.events import Deleting, Revoked
from sixc_cloud.machines.found import is_found, runs_sixc
from sixc_cloud.machines.records import DELETED, Machine, by_id, former_sites, lookup, machines
from sixc_cloud.platform.db.tables import metadata
from sixc_cloud.platform.errors import ConflictError
from sixc_cloud.platform.feature import Context
from sixc_cloud.readings.compaction import deletions
from sixc_cloud.readings.rollups import channels
from sixc_cloud.readings.streams import streams
from sixc_core.data.names import check_machine_name


def rename(connection: sa.Connection, machine: Machine, name: str) -> None:
    """The machine goes by its key, and need not hear of it."""
    if lookup(connection, machine.kind, check_machine_name(name)):
        raise ConflictError(f"there is a {machine.kind} {name} already")
    connection.execute(machines.update().where(machines.c.id == machine.id).values(name=name))


def revoke(context: Context, machine: Machine) -> None:
    """Its history stays, for whoever joins under its name again."""
    connection, since = context.connection, machine.revoked_at or context.now
    gone = {"verifier": None, "revoked_at": since, "online_until": 0, "clash": False, "entrance": None}
    connection.execute(machines.update().where(machines.c.id == machine.id).values(gone))
    unused = (join_tokens.c.machine_id == machine.id) & join_tokens.c.used_by.is_(None)
    connection.execute(join_tokens.delete().where(unused))
    context.dispatch(machine, Revoked())


def remove(context: Context, machine: Machine) -> None:
    """For a name that was enrolled by mistake."""
    if not is_removable(context.connection, machine):
        or_delete = ", or delete it with `sixc delete`" if machine.kind == "device" else ""
        raise ConflictError(
            f"{machine.name} has joined or has readings, so it is kept: revoke it instead{or_delete}"
        )
    _delete_records(context, machine)
    context.connection.execute(machines.delete().where(machines.c.id == machine.id))


def delete_device(context: Context, device: Machine) -> bool:
    """All but its readings, which take longer. Its row stays under another kind, so that its key is known.

    What its queues still hold is then dropped on arrival, and its gateway keeps it out.
    False for another vendor's device that is sending: it would be found again at once, so it stays.
    """
    if not is_found(device):
        revoke(context, device)
    _delete_records(context, device, spared=(streams, channels, tallies, deletions, former_sites))
    if _is_sending(context.connection, device, context.now):
        return False
    gone = {
        "kind": DELETED,
        "name": f"{device.name} (deleted, {device.key})",
        "verifier": None,
        "health": None,
    }
    context.connection.execute(machines.update().where(machines.c.id == device.id).values(gone))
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


def _delete_records(context: Context, machine: Machine, spared: Collection[sa.Table] = ()) -> None:
    context.dispatch(machine, Deleting())
    for table in reversed(metadata.sorted_tables):
        for link in table.foreign_keys:
            if link.references(machines) and table not in spared:
                context.connection.execute(table.delete().where(link.parent == machine.id))


def is_removable(connection: sa.Connection, machine: Machine) -> bool:
    used = sa.exists().where(join_tokens.c.machine_id == machine.id, join_tokens.c.used_by.is_not(None))
    has_readings = sa.exists().where(streams.c.device_id == machine.id)
    return not connection.scalar(sa.select(used | has_readings))
