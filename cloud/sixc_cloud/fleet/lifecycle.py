"""What happens to a machine after it is enrolled: new names and tags, revocation and removal."""

from collections.abc import Collection

import sqlalchemy as sa

from sixc_cloud.alerts import AlertStatus
from sixc_cloud.alerts.orphans import resolve_revoked
from sixc_cloud.errors import ConflictError
from sixc_cloud.fleet import config
from sixc_cloud.fleet.commands import cancel_pending
from sixc_cloud.fleet.machines import Machine, lookup
from sixc_cloud.fleet.tags import set_tags, tags_of
from sixc_cloud.pushes.launch import follow_tags
from sixc_cloud.store.schema import join_tokens, machines, metadata, streams
from sixc_core.errors import ConfigError
from sixc_core.names import check_machine_name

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
        raise ConflictError(f"{machine.name} has joined or has readings, so it is kept: revoke it instead")
    for table in reversed(metadata.sorted_tables):
        for link in table.foreign_keys:
            if link.references(machines):
                connection.execute(table.delete().where(link.parent == machine.id))
    connection.execute(machines.delete().where(machines.c.id == machine.id))


def is_removable(connection: sa.Connection, machine: Machine) -> bool:
    used = sa.exists().where(join_tokens.c.machine_id == machine.id, join_tokens.c.used_by.is_not(None))
    has_readings = sa.exists().where(streams.c.device_id == machine.id)
    return not connection.scalar(sa.select(used | has_readings))
