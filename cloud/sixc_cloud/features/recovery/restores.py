"""What happens once it is known that the store has gone back. All that may have ended since is stopped."""

import sqlalchemy as sa
from sqlalchemy import JSON, BigInteger, Column, Integer, Table, Text

from sixc_cloud.features.alerts.mutes import list_mutes
from sixc_cloud.features.alerts.tables import mutes
from sixc_cloud.features.commands.records import commands
from sixc_cloud.features.config.pushes.records import PUSHES
from sixc_cloud.features.recovery.kept import Running, add_kept, drop_kept
from sixc_cloud.features.rollouts.records import ROLLOUTS
from sixc_cloud.features.staging.steering import halt_all
from sixc_cloud.features.upgrades.records import cancel, upgrades
from sixc_cloud.ingest.ledger import load_losses
from sixc_cloud.machines.enrolment import join_tokens
from sixc_cloud.machines.found import runs_sixc
from sixc_cloud.machines.records import health_of, machines
from sixc_cloud.platform.auth.audit import audit
from sixc_cloud.platform.auth.caller import Caller, Role
from sixc_cloud.platform.auth.credentials import suspend_all
from sixc_cloud.platform.auth.tables import audit_log
from sixc_cloud.platform.db.tables import metadata
from sixc_core.data.instants import iso

restores = Table(
    "restores",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("time", BigInteger, nullable=False),
    Column("back_to", BigInteger),  # the last that the store had heard or done
    Column("noticed_by", Text, nullable=False),  # empty for `sixc cloud restore`
    Column("notes", JSON, nullable=False),
    Column("missing_before", JSON, nullable=False),  # readings, by device id
)

AUTHOR = "the restore"
_MAX_NOTES = 2000


def begin_restore(connection: sa.Connection, now: int, noticed_by: str = "") -> None:
    """`noticed_by` names the machine that has proved it, unless `sixc cloud restore` did it."""
    moments = (machines.c.seen_at,) if noticed_by else (machines.c.seen_at, audit_log.c.time)
    back_to = max(filter(None, (connection.scalar(sa.func.max(each)) for each in moments)), default=None)
    missing = {str(device_id): each.missing for device_id, each in load_losses(connection).items()}
    fields = {"back_to": back_to, "noticed_by": noticed_by, "missing_before": missing}
    connection.execute(restores.insert().values(time=now, notes=[], **fields))
    detail = f"to {iso(back_to)[:19]}Z" if back_to else ""
    audit(connection, author(now), "took back", "the store", detail)
    _withhold_orders(connection)
    users, tokens, sessions = suspend_all(connection, now)
    unused = join_tokens.c.used_by.is_(None)
    unexpired = connection.execute(join_tokens.delete().where(unused, join_tokens.c.expires >= now))
    pending = commands.update().where(commands.c.state == "pending", commands.c.expires >= now)
    stopped = connection.execute(pending.values(state="refused", reason="the cloud was restored"))
    upgrade_ids = connection.scalars(sa.select(upgrades.c.id)).all()
    counts = {
        "Users suspended": users,
        "API tokens and sign-in links suspended": tokens,
        "Sessions suspended": sessions,
        "Unused join tokens deleted": unexpired.rowcount,
        "Pending commands cancelled": stopped.rowcount,
        "Unfinished upgrades cancelled": sum(cancel(connection, each, AUTHOR, now) for each in upgrade_ids),
        "Unfinished roll-outs halted": halt_all(connection, ROLLOUTS, AUTHOR),
        "Unfinished config pushes halted": halt_all(connection, PUSHES, AUTHOR),
    }
    note(connection, *(f"{what}: {count}." for what, count in counts.items() if count))
    _end_mutes(connection, now)


def restored_since(connection: sa.Connection, time: int) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(restores.c.time >= time))))


def author(now: int) -> Caller:
    return Caller(AUTHOR, Role.ADMIN, now)


def note(connection: sa.Connection, *sentences: str) -> None:
    """Add to what the latest restore says that it did."""
    latest = connection.execute(sa.select(restores).order_by(restores.c.id.desc()).limit(1)).one()
    notes = list(dict.fromkeys([*latest.notes, *sentences]))[:_MAX_NOTES]
    connection.execute(restores.update().filter_by(id=latest.id).values(notes=notes))


def _withhold_orders(connection: sa.Connection) -> None:
    for machine in connection.execute(sa.select(machines).where(machines.c.verifier.is_not(None))).all():
        if machine.kind == "gateway":
            add_kept(connection, machine.id, "unheard_site")
        elif runs_sixc(machine):
            drop_kept(connection, [machine.id], "overruled_device")
            health = health_of(machine)
            running = Running(health.config.running, health.model_orders)
            add_kept(connection, machine.id, "unheard_device", content=running)


def _end_mutes(connection: sa.Connection, now: int) -> None:
    """Any of them may have been lifted since, and would then hide an alert. A weekly one lifts by itself."""
    for mute in list_mutes(connection, now):
        if mute.weekly:
            note(connection, f"Kept the weekly mute of {mute.subject}: check that it is still wanted.")
        else:
            connection.execute(mutes.delete().filter_by(id=mute.id))
            note(connection, f"Ended the mute of {mute.subject}, which may have been lifted since.")
