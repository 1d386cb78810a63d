"""The dashboard: a large fleet's page, charts of a fast channel, and ingest while many pages are open.

The fleet and its readings are synthetic. They enter through the uplink, from a stand-in for a gateway.
"""

import http.client
import socket
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

import numpy as np
import sqlalchemy as sa
from websockets.sync.client import ClientConnection, connect

from bench.measuring import cpu_seconds, percentile, report, scratch_site, timed
from sixc_cloud.machines.records import machines
from sixc_core.data.batch import Batch, Channel, Layout
from sixc_core.data.durations import SECOND
from sixc_core.data.encoding import encode_rows
from sixc_core.data.instants import iso
from sixc_core.protocol import wire
from sixc_core.protocol.parcel import Lane, Parcel, max_rows
from sixc_core.runtime.clock import UTC, Anchor
from sixc_core.trust.tokens import verifier

from support.cloud_app import CloudApp
from support.model_fleet import ModelFleet
from support.scripted_fleet import ScriptedFleet
from support.site import Site
from support.waiting import wait_for

_SENSORS = Layout(tuple(Channel(f"pump.c{number}", "bar", period_ns=SECOND) for number in range(8)))
_FAST = Layout(tuple(Channel(f"vib.{axis}", "g", period_ns=SECOND // 800) for axis in "xyz"))
_FAST_ROWS = 33_400_000
_RANGES_S = {"1 s": 1, "1 min": 60, "8 min": 480, "30 min": 1800, "4 hours": 14_400, "all": 10**6}
_WITH_HISTORY = 100
_ROWS_PER_MERGE = 60
_SECRET = "benchmark"
_RANDOM = np.random.default_rng(0)


class _Gateway:
    def __init__(self, link: ClientConnection, keys: Sequence[str]) -> None:
        self.keys = keys
        self._link = link
        self._rows: Counter[tuple[str, int]] = Counter()
        health = wire.Health(1, "1", time.time_ns(), True)
        present = dict.fromkeys(keys, wire.Presence(True, health))
        site = wire.Site(wire.Entrance(("127.0.0.1",), 1, 2), present, keepalive_s=3600)
        link.send(wire.encode(wire.Hello(0, Anchor(1, 0, UTC), health, site)))

    def send(self, keys: Sequence[str], batch: Batch, lane: Lane) -> None:
        """The same rows from each device. It returns once they are acknowledged."""
        body, layout, parcels = encode_rows(batch.times, batch.values), batch.layout, []
        for key in keys:
            parcels.append(Parcel(key, 1, layout.id, self._rows[key, layout.id], len(batch), UTC, 0, body))
            self._rows[key, layout.id] += len(batch)
        self._link.send(wire.encode(wire.Frame(1, lane, parcels, [layout])))
        while not isinstance(wire.read_downward(self._link.recv(decode=False)), wire.Ack):
            pass

    def send_history(self, keys: Sequence[str], layout: Layout, rows: int) -> None:
        period_ns = layout.channels[0].period_ns
        start = time.time_ns() - rows * period_ns
        for first in range(0, rows, max_rows(layout)):
            times = start + np.arange(first, min(first + max_rows(layout), rows)) * period_ns
            batch = Batch(layout, times, _RANDOM.normal(size=(len(layout.names), len(times))).round(2))
            for some in range(0, len(keys), 20):
                self.send(keys[some : some + 20], batch, Lane.BULK)

    def send_live(self) -> int:
        """A row from each device in turn, as fast as the cloud takes them. Gives the readings sent."""
        for _ in range(_ROWS_PER_MERGE):
            batch = Batch.row(_SENSORS, time.time_ns(), _RANDOM.normal(size=len(_SENSORS.names)).tolist())
            for some in range(0, len(self.keys), 250):
                self.send(self.keys[some : some + 250], batch, Lane.LIVE)
        return _ROWS_PER_MERGE * len(self.keys) * len(_SENSORS.names)


def main() -> None:
    print("In brackets: by the cloud's CPU time, which other work on this machine hardly changes.")
    for count in (100, 1000):
        with _fleet(count) as (site, gateway):
            gateway.send_history(gateway.keys[:_WITH_HISTORY], _SENSORS, 3600)  # only those on show are read
            gateway.send_history(gateway.keys[_WITH_HISTORY:], _SENSORS, _ROWS_PER_MERGE)
            _settle(site)
            figure = ", ".join(
                f"{path} {_took_ms(site, path)}" for path in ("/", "/?q=pi-00", "/devices/pi-0000")
            )
            report(f"Pages with {count:,} devices, ms", figure, "fleet under 300")
            if count == 1000:
                _ingest_beside_pages(site, gateway)
    with _fleet(1) as (site, gateway):
        gateway.send_history(gateway.keys, _FAST, _FAST_ROWS)
        _settle(site)
        _fast_charts(site)
    _model_pages()


def _model_pages() -> None:
    """The devices are stand-ins that pass every trial."""
    with scratch_site() as site:
        (site.folder / "cloud").mkdir()
        with CloudApp(site.folder / "cloud") as cloud_app:
            fleet, names = ModelFleet(cloud_app), [f"pi-{number:04}" for number in range(1000)]
            fleet.add(*names)
            versions = [fleet.upload(number) for number in range(500)]
            for number in range(488, 500):
                rollout = fleet.deploy(number)
                fleet.play(6)
        site.start_cloud()
        paths = ("", f"/{versions[-1]}", "/rollouts", f"/rollouts/{rollout}", "/train")
        pages = [*(f"/models{path}" for path in paths), "/devices/pi-0000/models"]
        figure = ", ".join(f"{path} {_took_ms(site, path)}" for path in pages)
        report("With 1,000 devices, 500 versions and 12 roll-outs to all, ms", figure, "under 300")


@contextmanager
def _fleet(count: int) -> Iterator[tuple[Site, _Gateway]]:
    with scratch_site() as site:
        (site.folder / "cloud").mkdir()
        with ScriptedFleet(site.folder / "cloud", [f"pi-{number:04}" for number in range(count)]) as fleet:
            own = machines.update().where(machines.c.id == fleet.gateway.id)
            with fleet.cloud.database.write() as connection:
                connection.execute(own.values(verifier=verifier(_SECRET)))
        site.start_cloud()
        bearer = {"Authorization": f"Bearer {fleet.gateway.key}.{_SECRET}"}
        with connect(
            f"ws://127.0.0.1:{site.port}/uplink", additional_headers=bearer, proxy=None, compression=None
        ) as link:
            yield site, _Gateway(link, list(fleet.keys.values()))


def _settle(site: Site) -> None:
    """Until the backlog has been merged."""
    engine = sa.create_engine(f"sqlite:///{site.cloud.folder}/cloud.sqlite")

    def is_merged() -> bool:
        time.sleep(1)
        with engine.connect() as connection:
            return bool(connection.scalar(sa.text("SELECT count(*) < 2 FROM chunks WHERE stage = 0")))

    wait_for(is_merged, "the merging", timeout=1800)
    engine.dispose()


def _took_ms(site: Site, path: str, **query: str) -> str:
    request, pid = lambda: site.api.get(path, params=query or None).raise_for_status(), site.cloud.popen.pid
    request()
    began = cpu_seconds(pid)
    median = percentile(timed(request, 20), 50)
    return f"{1000 * median:.0f} ({1000 * (cpu_seconds(pid) - began) / 20:.0f})"


def _fast_charts(site: Site) -> None:
    middle, figures = time.time_ns() - _FAST_ROWS * SECOND // 1600, {}
    for label, length_s in _RANGES_S.items():
        within = {"from": iso(middle - length_s * SECOND // 2), "to": iso(middle + length_s * SECOND // 2)}
        figures[label] = _took_ms(site, "/api/devices/pi-0000/series", channel="vib.x", **within)
    figures["spectrum"] = _took_ms(site, "/api/devices/pi-0000/waveform", channel="vib.x", to=iso(middle))
    figure = ", ".join(f"{label} {took}" for label, took in figures.items())
    report(f"Chart at 800 Hz, {3 * _FAST_ROWS:,} readings stored, ms", figure, "under 50")
    report("Analysis page of all of them, ms", _took_ms(site, "/devices/pi-0000/analysis"))


def _ingest_beside_pages(site: Site, gateway: _Gateway) -> None:
    def rates() -> tuple[float, float]:
        began, began_cpu = time.perf_counter(), cpu_seconds(site.cloud.popen.pid)
        readings = gateway.send_live()
        return readings / (time.perf_counter() - began), readings / (
            cpu_seconds(site.cloud.popen.pid) - began_cpu
        )

    alone, watched = [], []
    for _ in range(2):
        alone.append(rates())
        _settle(site)  # or one turn would pay for merging the other's rows
        with _open_pages(site):
            watched.append(rates())
        _settle(site)
    without, beside = np.mean(alone, axis=0), np.mean(watched, axis=0)
    shares = beside / without
    figure = (
        f"{shares[0]:.2f} ({shares[1]:.2f}) of the {without[0]:,.0f} ({without[1]:,.0f}) readings/s with none"
    )
    report("Peak live ingest with 50 pages open, one stalled", figure, "no slower")


@contextmanager
def _open_pages(site: Site) -> Iterator[None]:
    """25 fleet pages, 24 device pages, and one more fleet page that reads nothing."""
    tiles = "&".join(f"readings=pi-{number:04}" for number in range(36))
    pages = [("/", tiles)] * 25 + [(f"/devices/pi-{n:04}", f"device=pi-{n:04}") for n in range(24)]
    threads, closed = [], threading.Event()
    with ExitStack() as cleanup:
        cleanup.callback(closed.set)
        _request(site, f"/api/live?{tiles}", cleanup)
        for number, (path, query) in enumerate(pages):
            stream = _request(site, f"/api/live?{query}", cleanup)
            for work in (partial(_listen, stream), partial(_refresh, site, path, number / 5, closed)):
                threads.append(threading.Thread(target=work))
                threads[-1].start()
        yield
    for thread in threads:
        thread.join()


def _request(site: Site, path: str, cleanup: ExitStack) -> socket.socket:
    stream = cleanup.enter_context(socket.create_connection(("127.0.0.1", site.port)))
    cleanup.callback(stream.shutdown, socket.SHUT_RDWR)
    stream.sendall(f"GET {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {site.token}\r\n\r\n".encode())
    return stream


def _listen(stream: socket.socket) -> None:
    with suppress(OSError):
        while stream.recv(65_536):
            pass


def _refresh(site: Site, path: str, pause_s: float, closed: threading.Event) -> None:
    """As a page does, every 10 s."""
    headers = {"Authorization": f"Bearer {site.token}", "X-Background": "1", "Accept-Encoding": "gzip"}
    while not closed.wait(pause_s):
        with closing(http.client.HTTPConnection("127.0.0.1", site.port)) as connection:
            connection.request("GET", path, headers=headers)
            connection.getresponse().read()
        pause_s = 10


if __name__ == "__main__":
    main()
