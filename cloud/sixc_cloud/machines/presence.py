"""Recording who is there. A device is online while it says so and its gateway is."""

from collections.abc import Sequence

import msgspec
import sqlalchemy as sa

from sixc_cloud.machines.records import Machine, former_sites, machines
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.feature import Context
from sixc_core.data.instants import LATEST
from sixc_core.protocol.wire import Hello, Presence


def record_hello(context: Context, gateway: Machine, hello: Hello, *, until: int, clash: bool) -> None:
    connection, now, gateway_id = context.connection, context.now, gateway.id
    fields: dict[str, object] = {"online_until": until, "seen_at": now, "clash": clash}
    if hello.health:
        fields["health"] = msgspec.msgpack.encode(hello.health)
    if hello.site and hello.site.entrance:
        fields["entrance"] = msgspec.msgpack.encode(hello.site.entrance)
        absent = (machines.c.gateway_id == gateway_id) & machines.c.key.not_in(hello.site.devices)
        connection.execute(machines.update().where(absent).values(online_until=0))
        # A first hello counts all that is queued, so nothing more can come from devices that have left.
        if hello.health and not hello.health.queue.size_bytes:
            connection.execute(former_sites.delete().where(former_sites.c.gateway_id == gateway_id))
    connection.execute(machines.update().where(machines.c.id == gateway_id).values(fields))
    if hello.site and hello.site.devices:
        own = (machines.c.gateway_id == gateway_id) & (machines.c.key == sa.bindparam("device"))
        own &= machines.c.revoked_at.is_(None)  # a site that was offline has not heard of that
        rows = [_fields(key, presence, now) for key, presence in hello.site.devices.items()]
        connection.execute(machines.update().where(own), rows)
    if hello.site:
        context.dispatch(gateway, hello.site)


def record_departure(connection: sa.Connection, gateway_id: int, last_hello: int) -> None:
    """Unless it has since said hello to another process."""
    gone = (machines.c.id == gateway_id) & (machines.c.seen_at <= last_hello)
    connection.execute(machines.update().where(gone).values(online_until=0))


def online_among(connection: sa.Connection, devices: Sequence[Machine], now: int) -> set[int]:
    there = (machines.c.kind == "gateway") & (machines.c.online_until > now)
    sites = set(connection.scalars(sa.select(machines.c.id).where(there)))
    return {
        each.id for each in devices if each.verifier and each.online_until > now and each.gateway_id in sites
    }


def announce_machines(cloud: Cloud, changed: list[Machine]) -> None:
    """Tell their sites and the open pages, once a change to these machines is committed."""
    for site in {machine.gateway_id or machine.id for machine in changed}:
        cloud.uplinks.refresh(site)
    cloud.live.publish("status", None, {})


def _fields(key: str, presence: Presence, now: int) -> dict[str, object]:
    return {
        "device": key,
        "online_until": LATEST if presence.online else 0,
        "seen_at": now,
        "health": msgspec.msgpack.encode(presence.health),
        "clash": presence.clash,
    }
