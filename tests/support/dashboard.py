"""A `ScriptedFleet` with days of made-up history, served over HTTP for a browser. Its clock stands still."""

import socket
from contextlib import ExitStack, contextmanager

import numpy as np

from sixc_cloud.readings.chunks import chunks
from sixc_cloud.readings.compaction import compact
from sixc_core.data.batch import Channel, Layout
from sixc_core.data.durations import SECOND
from sixc_core.runtime.http_server import serve_http
from sixc_core.runtime.workers import Workers

from support.browser import MARKUP, watched_page
from support.scripted_fleet import DOOR, ScriptedFleet

MINUTE, HOUR = 60 * SECOND, 3600 * SECOND
NOON = 1_782_900_000 * SECOND
"""1 July 2026, 12:00 in Berlin."""
RECORDED = 1_583_750_000 * SECOND
SPIKE_AT = NOON - 30 * HOUR
OUTAGE = NOON - 10 * HOUR, NOON - 6 * HOUR

AIR = Layout((Channel("air.temperature", "°C", period_ns=10 * SECOND),))
MOTOR = Layout(
    (
        Channel("health.score", kind="score", threshold=1, period_ns=SECOND),
        Channel("motor.current", "A", period_ns=SECOND, simulated=True),
        Channel("motor.pressure", "bar", period_ns=SECOND),
        Channel("vib.x_rms", "g", period_ns=SECOND),
        Channel("mode.state", kind="state", labels=("idle", MARKUP), period_ns=SECOND),
    )
)
RAW = Layout((Channel("vib.x", "g", period_ns=SECOND // 800),))
OUTLOOK = Layout(
    tuple(
        Channel(
            f"outlook.{part}", "°C", period_ns=10 * SECOND, forecasts="air.temperature", ahead_ns=10 * MINUTE
        )
        for part in ("value", "min", "max", "low", "high")
    )
)


@contextmanager
def served(cloud_app):
    """Gives its address."""
    workers, listener = Workers(), socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    server = serve_http(cloud_app.app, listener, None, workers, lifespan="off")
    try:
        yield url
    finally:
        cloud_app.cloud.live.close()
        workers.stop()
        server.join()


class Dashboard(ScriptedFleet):
    def __init__(self, folder):
        super().__init__(folder, ("cellar", "fridge", "freezer", "pump"))
        self.now = NOON
        self.report()
        self.call("PATCH", "devices/fridge", {"tags": ["cold"]})
        self._noise = np.random.default_rng(1).normal
        self._stock_cold_rooms()
        self._stock_pump()
        self._import_recording()
        list(compact(self.cloud.database, everything=True))
        self._serving = ExitStack()
        self.url = self._serving.enter_context(served(self))

    def __exit__(self, *details):
        self._serving.close()
        super().__exit__(*details)

    def page(self, browser, token=None, **options):
        return watched_page(browser, self.url, token or self.cloud.admin_token, **options)

    def _stock_cold_rooms(self):
        times = np.arange(NOON - 48 * HOUR, NOON + 1, 10 * SECOND)
        cycle = np.sin((times - NOON) / HOUR * 2)
        guessed = times < NOON - 44 * HOUR
        self.store("freezer", AIR, times[guessed], cycle[guessed] - 18)
        with self.cloud.database.write() as connection:
            connection.execute(chunks.update().values(estimated=True))
        self.store("freezer", AIR, times[~guessed], cycle[~guessed] - 18)
        heard = (times <= OUTAGE[0]) | (times >= OUTAGE[1])
        self.store("fridge", AIR, times[heard], np.where(times == SPIKE_AT, 19.5, 4 + cycle)[heard])
        self.store("cellar", AIR, [NOON - 3 * HOUR], [11])
        self.store("fridge", DOOR, [NOON - 40 * HOUR, NOON - 3 * HOUR, NOON - 2 * HOUR], [0, 1, 0])
        self.store("fridge", OUTLOOK, [NOON], [9], [4], [9], [3.5], [10])
        self.fire(1, ago_s=3 * 3600, values={"air.temperature": 8.2})
        self.resolve(1, ago_s=2 * 3600)

    def _stock_pump(self):
        times = np.arange(NOON - HOUR, NOON + 1, SECOND)
        worn, noise = times >= NOON - 2 * MINUTE, self._noise(size=(3, len(times)))
        current = 4 + worn + 0.05 * noise[0]
        score, rms = 0.4 + 2 * worn + 0.02 * noise[1], 0.35 + 0.01 * noise[2]
        self.store("pump", MOTOR, times, score, current, 7 - current, rms, times > NOON - 8 * MINUTE)
        for start, hertz in ((NOON - 20 * MINUTE, 25), (NOON - MINUTE, 100)):
            steps = np.arange(3200)
            shaking = 1 + 0.5 * np.sin(2 * np.pi * hertz * steps / 800)
            self.store("pump", RAW, start + steps * (SECOND // 800), shaking)
        fault = {"device": "pump", "rule": "pump_fault", "severity": "critical"}
        why = {"message": "health.score > 1", "values": {"health.score": 2.4}, "causes": ["motor.current"]}
        self.fire(2, ago_s=3000, **fault, **why)
        self.resolve(2, ago_s=2970, **fault)
        self.fire(3, ago_s=118, advice=MARKUP, **fault, **why)

    def _import_recording(self):
        channel = {"name": MARKUP, "unit": MARKUP, "period_ns": SECOND}
        times = [RECORDED + n * SECOND for n in range(300)]
        self.call(
            "POST",
            "devices/archive/import",
            {"channels": [channel], "time_ns": times, "values": [list(range(300))]},
        )
