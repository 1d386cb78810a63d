"""Learning again who was revoked, who joined and who left since the backup."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import sqlalchemy as sa

from sixc_cloud.features.enrolment import lifecycle
from sixc_cloud.features.recovery.checkpoints import Facts
from sixc_cloud.features.recovery.restores import note
from sixc_cloud.machines.enrolment import hand_over
from sixc_cloud.machines.found import free_name, runs_sixc
from sixc_cloud.machines.records import Machine, machines
from sixc_cloud.platform.feature import Context
from sixc_core.data.names import FOUND_KEY_PREFIX
from sixc_core.protocol.wire import Names


def revoke_again(context: Context, revoked: Mapping[str, int]) -> None:
    """As of the times given by key."""
    query = sa.select(machines).where(machines.c.key.in_(revoked), machines.c.revoked_at.is_(None))
    for machine in context.connection.execute(query).all():
        if (machine.joined_at or 0) <= revoked[machine.key]:
            lifecycle.revoke(replace(context, now=revoked[machine.key]), machine)
            note(context.connection, f"Revoked {machine.kind} {machine.name} again.")


def note_lost_gateways(context: Context, facts: Facts) -> None:
    """The store cannot let them in. A machine that one of them has replaced must not return either."""
    for key, (name, time) in facts.gateways.items():
        known = context.connection.execute(sa.select(machines).filter_by(key=key)).first()
        if not known or (known.joined_at or 0) < time:
            if known and known.verifier:
                lifecycle.revoke(replace(context, now=time), known)
            note(context.connection, f"Gateway {name} had joined since, and is shut out: enroll it again.")


def revoke_found_again(context: Context, gateway: Machine, names: Names, time: int) -> None:
    """Even one that this store has never seen, or its gateway would begin to listen to it again."""
    keys = {key for key in names.revoked if key.startswith(FOUND_KEY_PREFIX)}
    rows = context.connection.execute(sa.select(machines).where(machines.c.key.in_(keys))).all()
    revoke_again(context, {each.key: time for each in rows if each.gateway_id == gateway.id})
    for key in keys - {each.key for each in rows}:
        _add(context.connection, gateway, key, key, revoked_at=time)


def follow_roster(
    context: Context, gateway: Machine, verifiers: Mapping[str, str], names: Names, facts: Facts
) -> None:
    """For the roster that the lost cloud has sealed."""
    connection = context.connection
    concerned = (machines.c.gateway_id == gateway.id) | machines.c.key.in_(verifiers)
    query = sa.select(machines).where(concerned)
    _follow_names(
        connection, gateway, connection.execute(query.filter_by(kind="device")).all(), names.devices
    )
    known = {each.key: each for each in connection.execute(query)}
    for key, verifier in verifiers.items():
        if not (device := known.get(key)):
            joined = {"verifier": verifier, "joined_at": facts.time}
            if name := _add(connection, gateway, key, names.devices.get(key, key), **joined):
                note(connection, f"Added device {name}, which had joined {gateway.name}. Its tags are lost.")
        elif _is_settled(device, facts) and (device.verifier, device.gateway_id) != (verifier, gateway.id):
            hand_over(replace(context, now=facts.time), device, verifier, gateway.id)
            note(connection, f"Admitted device {device.name}, which had joined {gateway.name} since.")
    for key, device in known.items():
        if key not in verifiers and runs_sixc(device) and _is_settled(device, facts):
            gone = {"verifier": None, "online_until": 0}
            connection.execute(machines.update().filter_by(id=device.id).values(gone))
            note(connection, f"Device {device.name} had left {gateway.name}, and is shut out there.")


def _follow_names(
    connection: sa.Connection, gateway: Machine, devices: Sequence[Machine], names: Mapping[str, str]
) -> None:
    """The rules in gateway.toml go by these names. A device that the site no longer has makes way."""
    in_use = set(names.values())
    wishes = {each.key: f"{each.name}-old" for each in devices if each.name in in_use} | dict(names)
    renamed = [each for each in devices if wishes.get(each.key, each.name) != each.name]
    # First all give up their names, since two may have swapped them.
    keys = [each.key for each in renamed]
    connection.execute(machines.update().where(machines.c.key.in_(keys)).values(name=machines.c.key))
    for device in sorted(renamed, key=lambda each: each.key not in names):
        name = free_name(connection, device.key, wishes[device.key], gateway.name) or device.key
        connection.execute(machines.update().filter_by(id=device.id).values(name=name))
        why = "as its gateway calls it" if device.key in names else "since another had taken its name"
        note(connection, f"Renamed device {device.name} to {name}, {why}.")


def _is_settled(device: Machine, facts: Facts) -> bool:
    """Whether the store knows nothing about it that is newer than the checkpoint."""
    return device.kind == "device" and bool(max(device.revoked_at or 0, device.joined_at or 0) <= facts.time)


def _add(connection: sa.Connection, gateway: Machine, key: str, wish: str, **fields: object) -> str | None:
    if name := free_name(connection, key, wish, gateway.name):
        new = machines.insert().values(kind="device", name=name, key=key, gateway_id=gateway.id, **fields)
        connection.execute(new)
    return name
