"""Other vendors' devices. Nobody enrolls them: a gateway finds them, and speaks for them."""

import logging
from collections.abc import Mapping
from contextlib import suppress

import sqlalchemy as sa

from sixc_cloud.machines.records import DELETED, Machine, lookup, machines
from sixc_cloud.platform.errors import ConflictError
from sixc_core.data.names import FOUND_KEY_PREFIX, MAX_NAME_LENGTH, check_machine_name
from sixc_core.errors import ConfigError
from sixc_core.protocol.wire import MAX_FOUND_DEVICES, Presence

log = logging.getLogger(__name__)

# It counts as joined, but no secret has this hash, so nothing can log in as it.
_NO_LOGIN = "!"
# More than a source can retire, so this only stops a gateway that misbehaves.
_MAX_FOUND_EVER = 50 * MAX_FOUND_DEVICES


def runs_sixc(machine: Machine) -> bool:
    return machine.verifier not in (None, _NO_LOGIN)


def is_found(device: Machine) -> bool:
    return device.key.startswith(FOUND_KEY_PREFIX) and not runs_sixc(device)


def check_runs_sixc(device: Machine) -> None:
    if device.verifier == _NO_LOGIN:
        raise ConflictError(f"{device.name} is another vendor's device: sixc only listens to it")


def adopt_found(connection: sa.Connection, gateway_id: int, devices: Mapping[str, Presence]) -> bool:
    """Give the new ones among them a row each, and say whether the site's orders may have changed.

    One that its source has retired keeps its history, but is neither expected nor counted until it returns.
    """
    found = {key: each for key, each in devices.items() if each.name and key.startswith(FOUND_KEY_PREFIX)}
    if not found:
        return False
    at_site = machines.c.gateway_id == gateway_id
    known = {row.key: row for row in connection.execute(sa.select(machines).where(machines.c.key.in_(found)))}
    changed = [key for key, each in found.items() if _is_news(known.get(key), each, gateway_id)]
    if not changed:
        return False
    count = sa.select(sa.func.count()).where(
        at_site, machines.c.kind == "device", machines.c.key.startswith(FOUND_KEY_PREFIX)
    )
    rows = connection.execute(count).scalar_one()
    expected = connection.execute(count.where(machines.c.verifier == _NO_LOGIN)).scalar_one()
    for key in sorted(changed, key=lambda key: not found[key].retired):
        verifier = None if found[key].retired else _NO_LOGIN
        if (verifier and expected >= MAX_FOUND_DEVICES) or (key not in known and rows >= _MAX_FOUND_EVER):
            log.warning("a site has too many devices of other vendors: revoke or delete some")
            break
        this = machines.update().where(machines.c.key == key)
        if key in known and known[key].kind != DELETED:
            connection.execute(this.values(verifier=verifier))
            expected += 1 if verifier else -1
        elif name := free_name(connection, key, found[key].name, found[key].health.source):
            fields = {"name": name, "key": key, "gateway_id": gateway_id, "verifier": verifier}
            connection.execute((this if key in known else machines.insert()).values(kind="device", **fields))
            rows, expected = rows + 1, expected + bool(verifier)
    return True


def _is_news(known: Machine | None, presence: Presence, gateway_id: int) -> bool:
    if not known:
        return True
    is_its_own = known.gateway_id == gateway_id and not known.revoked_at
    if known.kind == DELETED:
        return is_its_own and presence.online and not presence.retired
    return is_its_own and known.verifier == (_NO_LOGIN if presence.retired else None)


def revoked_found(connection: sa.Connection, gateway_id: int) -> tuple[str, ...]:
    revoked = (machines.c.gateway_id == gateway_id) & machines.c.revoked_at.is_not(None)
    query = sa.select(machines.c.key).where(revoked, machines.c.key.startswith(FOUND_KEY_PREFIX))
    return tuple(connection.scalars(query.order_by(machines.c.id)))


def free_name(connection: sa.Connection, key: str, wish: str, origin: str) -> str | None:
    """It never gets a name that is taken, so it cannot add to another device's history."""
    for ending in ("", f"-{origin}", f"-{key}"):
        with suppress(ConfigError):
            name = check_machine_name(wish[: MAX_NAME_LENGTH - len(ending)] + ending)
            if not lookup(connection, "device", name):
                return name
    return None
