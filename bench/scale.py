"""The cloud under a large fleet, and a gateway that drains a long backlog. The devices are simulated."""

import argparse
import time
from contextlib import ExitStack
from datetime import datetime

import numpy as np
import sqlalchemy as sa
from msgspec.structs import replace
from websockets.sync.client import ClientConnection, connect

from bench.measuring import cpu_seconds, percentile, report, rss_mb, scratch_site
from bench.store import pump_history
from sixc_cloud.machines.records import create, find, machines
from sixc_cloud.platform.db.database import Database, local_url
from sixc_core.data.batch import Batch
from sixc_core.data.encoding import encode_rows
from sixc_core.forwarding.outbox import Outbox
from sixc_core.protocol import wire
from sixc_core.protocol.parcel import Lane, Parcel
from sixc_core.runtime.clock import UTC, Anchor, SystemTime
from sixc_core.trust.tokens import verifier

from support.postgres import shared_postgres
from support.site import Site
from support.waiting import wait_for

_DEVICES_PER_SITE = 20
_WARM_UP_S, _MEASURED_S = 10, 65  # long enough for every stream to be merged and rolled up once
_DAY_ROWS = 86_400


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("part", nargs="?", choices=["sqlite", "postgres", "backlog"])
    part = options.parse_args().part
    for name in ("sqlite", "postgres"):
        if part in (None, name):
            _fleet(name, 1000)
    if part in (None, "backlog"):
        _backlog()


def _add_devices(database: Database, gateway_id: int, count: int) -> list[str]:
    with database.write() as connection:
        ids = [create(connection, "device", f"pump-{gateway_id}-{n}", gateway_id) for n in range(count)]
        own = machines.c.id.in_(ids)
        connection.execute(machines.update().where(own).values(verifier=verifier("secret")))
        return list(connection.scalars(sa.select(machines.c.key).where(own)))


def _parcel(key: str, history: Batch, row: int) -> Parcel:
    body = encode_rows(history.times[row : row + 1], history.values[:, row : row + 1])
    return Parcel(key, 1, history.layout.id, row, 1, UTC, 0, body)


def _fleet(kind: str, devices: int) -> None:
    """Each site's uplink sends a frame a second, as a gateway does, with a row for each of its devices."""
    history = Batch.join(list(pump_history(_WARM_UP_S + _MEASURED_S)))
    with scratch_site() as site, ExitStack() as links:
        url = shared_postgres().new_database() if kind == "postgres" else local_url(site.folder / "cloud")
        pid = site.start_cloud("--database", url).popen.pid
        sites = [
            _open_site(site, Database(url), number, links) for number in range(devices // _DEVICES_PER_SITE)
        ]
        began = time.monotonic()
        for row in range(len(history)):
            if row == _WARM_UP_S:
                measured_from = time.monotonic(), cpu_seconds(pid)
            for number, (link, keys) in enumerate(sites):
                time.sleep(max(0, began + row + number / len(sites) - time.monotonic()))
                parcels = [_parcel(key, history, row) for key in keys]
                link.send(wire.encode(wire.Frame(row, Lane.LIVE, parcels, [history.layout] * (row == 0))))
        wait_for(
            lambda: (
                f"sixc_stored_readings_total {8.0 * devices * len(history)}" in site.api.get("/metrics").text
            )
        )
        cores = (cpu_seconds(pid) - measured_from[1]) / (time.monotonic() - measured_from[0])
        figure = f"{cores:.2f} cores, {rss_mb(pid):.0f} MB"
        report(
            f"Cloud process on {kind}, {devices:,} devices x 8 channels at 1 Hz", figure, "under 0.5 cores"
        )


def _open_site(
    site: Site, database: Database, number: int, links: ExitStack
) -> tuple[ClientConnection, list[str]]:
    with database.write() as connection:
        gateway_id = create(connection, "gateway", f"site-{number}")
        connection.execute(
            machines.update().where(machines.c.id == gateway_id).values(verifier=verifier("secret"))
        )
        key = find(connection, "gateway", f"site-{number}").key
    keys = _add_devices(database, gateway_id, _DEVICES_PER_SITE)
    database.close()
    bearer = {"Authorization": f"Bearer {key}.secret"}
    link = links.enter_context(
        connect(
            f"ws://127.0.0.1:{site.port}/uplink",
            additional_headers=bearer,
            proxy=None,
            max_queue=None,
            ping_interval=None,
        )
    )
    health = wire.Health(1, "simulated", 1, True)
    present = wire.Site(
        wire.Entrance(("127.0.0.1",), 1, 1), dict.fromkeys(keys, wire.Presence(True, health)), 600
    )
    link.send(wire.encode(wire.Hello(1, Anchor(2, 0, UTC), health, present)))
    return link, keys


def _backlog() -> None:
    """The gateway's outbox is filled as a day's outage leaves it: a parcel per device and second."""
    history = Batch.join(list(pump_history(_DAY_ROWS)))
    with scratch_site() as site:
        site.start_cloud()
        gateway = site.start_gateway(broker="mosquitto")
        site.start_device("live", '[sensors.pump]\ndriver = "simulated_pump"\nevery = "1s"')
        wait_for(lambda: site.value("live", "pump.flow"))
        gateway.stop()
        database = Database(local_url(site.cloud.folder))
        with database.read() as connection:
            gateway_id = find(connection, "gateway", "plant").id
        _fill_outbox(
            Outbox(gateway.folder / "outbox.sqlite", 2 * 10**9, SystemTime()),
            _add_devices(database, gateway_id, _DEVICES_PER_SITE),
            history,
        )
        gateway.start()
        began, ages_s = time.monotonic(), []
        wait_for(lambda: site.get("/api/gateways")[0]["queue_bytes"])
        while site.get("/api/gateways")[0]["queue_bytes"]:
            latest = datetime.fromisoformat(site.device("live")["channels"]["pump.flow"]["time"])
            if ages_s or latest.timestamp() > time.time() - (time.monotonic() - began):
                ages_s.append(time.time() - latest.timestamp())
            time.sleep(0.5)
        took_s = time.monotonic() - began
        assert len(site.export(f"pump-{gateway_id}-0", "pump.current")) == _DAY_ROWS
    report("A day's backlog of 20 devices x 8 channels", f"drains in {took_s:.0f} s", "under 300 s")
    report(
        "Age of a live reading meanwhile, 1 Hz and 1 s flushes",
        f"median {percentile(ages_s, 50):.1f} s, at most {np.max(ages_s):.1f} s",
    )


def _fill_outbox(outbox: Outbox, keys: list[str], history: Batch) -> None:
    outbox.learn(history.layout)
    for row in range(len(history)):
        parcel = _parcel("", history, row)
        for key in keys:
            outbox.add(replace(parcel, device=key), Lane.LIVE)
        if row % 1000 == 0:
            outbox.save()
    outbox.save()
    outbox.close()


if __name__ == "__main__":
    main()
