"""Bytes on the uplink for SKAB's pump recording at 1 Hz: both directions, with TCP and IP headers.

Only sixc also carries TLS and its agent's health.
"""

import csv
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

from bench.measuring import recordings, scratch_site
from bench.peers.contender import Setting
from bench.peers.load import Sample, compact, play
from bench.peers.others import Bridge
from bench.peers.ours import DEFAULT_FLUSH
from sixc_core.data.names import channel_name

from support.waiting import wait_for
from support.wide_area import CountingProxy, start_cloud_behind_tls

RECORDING = "skab/anomaly-free/anomaly-free.csv"
# A whole number of flushes and keep-alives, after the first of each has introduced the channels.
_WINDOW_S = 180
_SETTLE_S = 70
_REPLAY = '[sensors.pump]\ndriver = "replay"\nfile = "pump.csv"\nrate = 1\ntimestamps = "now"\n'


class Bytes(NamedTuple):
    """For a sample of eight channels."""

    bridge: float
    default_flush: float
    second_flush: float
    minute_flush: float


def measure() -> Bytes:
    with (recordings() / RECORDING).open() as file:
        rows = list(islice(csv.DictReader(file, delimiter=";"), 1000))
    samples = [{channel_name(k): float(v) for k, v in row.items() if k != "datetime"} for row in rows]
    with ThreadPoolExecutor() as pool:
        flushes = (DEFAULT_FLUSH, 'flush = "1s"', 'flush = "60s"')
        ours = [pool.submit(_through_sixc, samples, flush) for flush in flushes]
        return Bytes(_through_bridge(samples), *(each.result() for each in ours))


def _through_bridge(samples: list[Sample]) -> float:
    now_ms, played = round(time.time() * 1000), samples[: _SETTLE_S + _WINDOW_S + 2]
    messages = [(0, compact({"ts": now_ms + 1000 * at, **each})) for at, each in enumerate(played)]
    with Bridge.running(Setting()) as bridge, ThreadPoolExecutor(1) as pool:
        pool.submit(play, messages, 1, bridge.devices.send)
        return _bytes_per_s(bridge.link)


def _through_sixc(samples: list[Sample], settings: str) -> float:
    with scratch_site() as site:
        with (site.folder / "pump.csv").open("w") as file:
            writer = csv.DictWriter(file, list(samples[0]))
            writer.writeheader()
            writer.writerows(samples)
        link = start_cloud_behind_tls(site)
        site.start_gateway("plant", "mosquitto", settings)
        site.start_device("pump", _REPLAY)
        wait_for(lambda: site.device("pump")["online"], "the device", timeout=120)
        bytes_per_s = _bytes_per_s(link)
        assert len(site.export("pump", "pump.current")) >= _WINDOW_S
        return bytes_per_s


def _bytes_per_s(link: CountingProxy) -> float:
    time.sleep(_SETTLE_S)
    before = link.bytes_on_the_wire()
    time.sleep(_WINDOW_S)
    return float(link.bytes_on_the_wire() - before) / _WINDOW_S
