"""From a request for training to a model in shadow on a device, and what the ingest notices meanwhile.

The cloud, the gateway and the agents are real processes. The pumps are simulated.
"""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np
import psutil

from bench.measuring import percentile, report, scratch_site
from sixc_core.data.durations import SECOND
from sixc_core.data.instants import parse_instant
from sixc_device.drivers.simulated import Pump

from support.site import Site
from support.waiting import wait_for

_DAY_ROWS = 86_400
_BLOCK_ROWS = 21_600
_STATION = "".join(
    f'[sensors.{name}]\ndriver = "simulated_pump"\nevery = "1s"\nseed = {seed}\n'
    for seed, name in enumerate("ab")
)
_CHANNELS = [f"{sensor}.{name}" for sensor in "ab" for name, _ in Pump.CHANNELS][:8]
_BUSY = 'flush = "50ms"\n[sensors.pump]\ndriver = "simulated_pump"\nevery = "10ms"\n'
_QUIET_S = 4


def main() -> None:
    with scratch_site() as site:
        site.start_cloud()
        site.start_gateway(settings='flush = "50ms"')
        site.start_device("station", _STATION)
        site.start_device("busy", _BUSY)
        _import_history(site, days=10)
        wait_for(lambda: site.value("station", "a.current") and site.value("busy", "pump.current"))
        _learn(site, "-1h", lambda: 0)  # a model to be the shadow of

        quiet = _for_a_while(lambda: _lag_s(site))
        lags = _learn(site, "-1d", lambda: _lag_s(site), "A day", "under 60 s")
        _compare("Age of the newest stored reading, median", lags, quiet, 50)
        _compare("Age of the newest stored reading, p99", lags, quiet, 99)

        _compare("During a backtest of ten days, that age's median", lags := _backtest(site), quiet, 50)
        _compare("During a backtest of ten days, that age's p99", lags, quiet, 99)

        blocks = count()
        quiet = _for_a_while(lambda: _write_s(site, next(blocks)))
        writes = _learn(site, "-10d", lambda: _write_s(site, next(blocks)), "Ten days")
        _compare("Storing 8,000 readings, median", writes, quiet, 50)
        _compare("Storing 8,000 readings, p99", writes, quiet, 99)


def _learn(
    site: Site, start: str, probe: Callable[[], float], what: str = "", target: str = ""
) -> list[float]:
    """Gives what the probe found while the training ran."""
    cloud, began, found, peak_mb = psutil.Process(site.cloud.popen.pid), time.perf_counter(), [], 0.0
    spent_s = sum(cloud.cpu_times()[2:4])
    status = site.post("/api/trainings", {"devices": ["station"], "start": start, "channels": _CHANNELS})
    while not (status := site.get(f"/api/trainings/{status['id']}"))["finished"]:
        found.append(probe())
        with suppress(psutil.Error):
            peak_mb = max([peak_mb, *(child.memory_info().rss / 1e6 for child in cloud.children())])
        time.sleep(0.03)
    assert status["rollout_id"], status
    trained_s = time.perf_counter() - began
    wait_for(lambda: _is_running(site.get(f"/api/rollouts/{status['rollout_id']}")["devices"][0]))
    if what:
        report(
            f"{what} of eight 1 Hz channels, request to shadow",
            f"{time.perf_counter() - began:.1f} s",
            target,
        )
        wait_for(lambda: not cloud.children())
        cpu_s = sum(cloud.cpu_times()[2:4]) - spent_s
        report("  of which training", f"{trained_s:.1f} s; {cpu_s:.1f} s of processor time, {peak_mb:.0f} MB")
    return found


def _backtest(site: Site) -> list[float]:
    """Gives how old the busy device's newest reading was while it ran."""
    version, lags = site.get("/api/models")[0]["id"], []
    with ThreadPoolExecutor() as pool:
        running = pool.submit(site.sixc, "model", "backtest", version, "-o", site.folder / "backtest.csv")
        while not running.done():
            lags.append(_lag_s(site))
            time.sleep(0.03)
    running.result()
    return lags


def _is_running(step: Any) -> bool:
    assert step["state"] != "failed", step
    return bool(step["in_charge"] or step["shadow_trial"])


def _import_history(site: Site, days: int) -> None:
    """One simulated day, repeated."""
    pumps = Pump(10), Pump(11)
    day = np.array([pumps[0].step(1, False) + pumps[1].step(1, False) for _ in range(_DAY_ROWS)]).T[:8]
    quarters, end_s = np.split(day, _DAY_ROWS // _BLOCK_ROWS, axis=1), int(time.time()) - 30
    for number, start_s in enumerate(range(end_s - days * _DAY_ROWS, end_s, _BLOCK_ROWS)):
        _store(site, "station", start_s, quarters[number % len(quarters)])


def _store(site: Site, device: str, start_s: int, values: np.ndarray) -> None:
    times = (start_s + np.arange(values.shape[1])) * SECOND
    channels = [{"name": name, "period_ns": SECOND} for name in _CHANNELS]
    site.post(
        f"/api/devices/{device}/import",
        {"channels": channels, "time_ns": times.tolist(), "values": values.tolist()},
    )


def _write_s(site: Site, number: int) -> float:
    values, began = np.random.default_rng(number).normal(size=(8, 1000)).round(2), time.perf_counter()
    _store(site, "archive", 1_700_000_000 + 1000 * number, values)
    return time.perf_counter() - began


def _lag_s(site: Site) -> float:
    newest = site.device("busy")["channels"]["pump.current"]["time"]
    return (time.time_ns() - parse_instant(newest, 0)) / SECOND


def _for_a_while(probe: Callable[[], float]) -> list[float]:
    found, until = [], time.monotonic() + _QUIET_S
    while time.monotonic() < until:
        found.append(probe())
        time.sleep(0.03)
    return found


def _compare(what: str, during: list[float], quiet: list[float], rank: float) -> None:
    busy, calm = percentile(during, rank), percentile(quiet, rank)
    report(what, f"{busy * 1000:.0f} ms meanwhile, {busy / calm:.2f}x the {calm * 1000:.0f} ms without")


if __name__ == "__main__":
    main()
