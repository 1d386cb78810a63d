"""What alerts cost: a rule's preview, site rules on the gateway, the round for silence, and a long list."""

import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np

from bench.measuring import report
from sixc_cloud.features.alerts.tables import alerts
from sixc_core.data.batch import Batch, Channel, Layout
from sixc_core.data.durations import SECOND
from sixc_core.data.encoding import encode_rows
from sixc_core.data.instants import LATEST
from sixc_core.protocol import wire
from sixc_core.protocol.parcel import Lane, Parcel
from sixc_core.rules.engine import Engine
from sixc_core.rules.site_rule import Assignment, SiteRule
from sixc_core.runtime.clock import UTC

from support.chain import KEY, Chain
from support.scripted_fleet import AIR, VITALS, ScriptedFleet

_WEEK_S = 7 * 86_400
_WARM = SiteRule("warm", ("air.temperature",), "air.temperature > 8", "warning", for_s=300)


class _Deaf:
    def rule_changed(self, *_: object) -> None: ...

    def input_changed(self, *_: object) -> None: ...


def main() -> None:
    for measure in (_preview, _gateway, _silence, _long_list):
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder))


def _cpu_ms(work: Callable[[], object], times: int = 3) -> float:
    """The least of a few tries."""
    spent = []
    for _ in range(times):
        began = time.process_time()
        work()
        spent.append(time.process_time() - began)
    return min(spent) * 1000


def _preview(folder: Path) -> None:
    with ScriptedFleet(folder, [f"room-{number}" for number in range(20)]) as fleet:
        times = fleet.now - SECOND * np.arange(_WEEK_S, 0, -1)
        noise = np.random.default_rng(0).normal(0, 0.05, _WEEK_S)
        air = np.round(5 + 3.5 * np.sin(np.arange(_WEEK_S) / 7000) + noise, 2)
        for name in fleet.keys:
            fleet.store(name, AIR, times, air)
            fleet.call("PATCH", f"devices/{name}", {"tags": ["cold"]})

        def preview(**scope: str) -> None:
            result = fleet.call("POST", "rules/preview", {"when": _WARM.when, "for_s": 300, **scope})
            assert result["incidents"]
            assert not any(each["judged_until"] for each in result["devices"])

        engine = Engine(_Deaf())
        engine.install([_WARM.compile(lambda _: ())], LATEST)
        every_ms = _cpu_ms(lambda: engine.feed([Batch(AIR, times, air[None])]), 1)
        one_ms = _cpu_ms(lambda: preview(device="room-0"))
        report(
            "preview, a simulated week at 1 Hz", f"{one_ms:.0f} ms, 1/{every_ms / one_ms:.0f} of feeding all"
        )
        report("preview, the same on 20 devices", f"{_cpu_ms(lambda: preview(tag='cold'), 1):.0f} ms")


def _gateway(folder: Path) -> None:
    """Frames of one row of eight channels, from arrival to the outbox."""
    layout = Layout((*AIR.channels, *(Channel(f"air.other_{n}", period_ns=SECOND) for n in range(7))))
    for rules, label in (({}, "no rule on the device"), ({KEY: Assignment((0,))}, "one rule on it")):
        (its_folder := folder / str(len(rules))).mkdir()
        with closing(Chain(its_folder)) as chain:
            chain.deliver(chain.from_cloud, wire.encode(wire.SiteRules((_WARM,), rules)))
            chain.gateway.outbox.learn(layout)
            for row in range(5000):
                body = encode_rows(np.array([row * SECOND]), np.ones((8, 1)))
                frame = wire.Frame(row, Lane.LIVE, [Parcel("", 1, layout.id, row, 1, UTC, 0, body)])
                chain.gateway.from_device(KEY, wire.encode(frame))
            spent_ms = _cpu_ms(
                lambda forwarder=chain.gateway: [forwarder.run_posted() for _ in range(5000)], 1
            )
        report(f"gateway, a frame with {label}", f"{spent_ms / 5:.0f} µs")


def _silence(folder: Path) -> None:
    with ScriptedFleet(folder, [f"room-{number}" for number in range(1000)]) as fleet:
        for name in fleet.keys:
            for layout in (AIR, VITALS):
                fleet.store(name, layout, [fleet.now], [4])
        fleet.report(sensors={"air": "live"})
        report("a round for silence, 1,000 devices", f"{_cpu_ms(fleet.conditions.check):.0f} ms")


def _long_list(folder: Path) -> None:
    with ScriptedFleet(folder) as fleet:
        fleet.fire()
        with fleet.cloud.database.write() as connection:
            first = connection.execute(alerts.select()).one()._asdict()
            rows = [
                first | {"id": n, "incident": n, "fired_at": fleet.now - n * SECOND, "resolved_at": fleet.now}
                for n in range(2, 100_001)
            ]
            connection.execute(alerts.insert(), rows)
        for path in ("/alerts", "/alerts?state=open", "/alerts?search=nothing"):
            report(f"{path}, 100,000 alerts", f"{_cpu_ms(lambda path=path: fleet.admin.get(path)):.0f} ms")
        report("storing one more", f"{_cpu_ms(lambda: fleet.fire(time.time_ns())):.1f} ms")


if __name__ == "__main__":
    main()
