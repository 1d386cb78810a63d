"""The figures as Markdown, in the form in which docs/benchmarks.md holds them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from bench import sensors
from bench.peers import faults
from bench.peers.contender import Losses
from bench.peers.costs import Cost, Costs
from bench.peers.faults import Outcome, Scenario
from bench.peers.others import Bridge, NodeRed, ThingsBoard
from bench.peers.ours import Sixc, SixcOnYourBroker
from bench.peers.uplink import Bytes
from bench.store import Figures

TARGETS_HEAD = ("Work", "sixc", "Peer", "Ratio", "Goal", "Result")

Row = Sequence[str]


class Goal(NamedTuple):
    """A bound on the ratio of our figure to a peer's."""

    kind: str
    bound: float
    at_least: bool = False

    def __str__(self) -> str:
        return f"{self.kind} {'≥' if self.at_least else '≤'} {self.bound:g}"

    def result(self, ratio: float) -> str:
        return _result(ratio >= self.bound if self.at_least else ratio <= self.bound)


def markdown(head: Row, rows: Iterable[Row]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def gateway_rows(single: Costs, batched: Costs) -> list[Row]:
    rows = []
    for work, costs, target in (("100 samples", batched, 1 / 20), ("one JSON sample", single, 1 / 4)):
        rows += _compared(
            f"Gateway CPU, {work} a message, µs a sample",
            costs[Sixc].cpu_us,
            (ThingsBoard.name, costs[ThingsBoard].cpu_us, Goal("target", target)),
            (NodeRed.name, costs[NodeRed].cpu_us, Goal("aim", 1 / 2)),
        )
    return rows + _compared(
        "Gateway memory, MB",
        single[Sixc].memory_mb,
        (NodeRed.name, single[NodeRed].memory_mb, Goal("target", 1 / 2)),
        (ThingsBoard.name, single[ThingsBoard].memory_mb, Goal("aim", 1 / 2)),
    )


def uplink_rows(sent: Bytes) -> list[Row]:
    def at(flush: str, ours: float, goal: Goal | None) -> list[Row]:
        return _compared(f"Uplink bytes a sample, {flush}", ours, (Bridge.name, sent.bridge, goal))

    return [
        *at("live (the default flush of 5 s)", sent.default_flush, Goal("target", 1 / 2)),
        *at("flush of 60 s", sent.minute_flush, Goal("target", 1 / 8)),
        *at("flush of 1 s", sent.second_flush, None),
    ]


def agent_rows(agents: Mapping[str, sensors.Cost]) -> list[Row]:
    goals = Goal("target", 1 / 4), Goal("aim", 1 / 10)
    peers = (("mqtt-io", agents["mqtt-io"].cpu_us, goal) for goal in goals)
    return _compared("Agent CPU, µs a reading", agents["quick"].cpu_us, *peers)


def decision_rows(ours_s: float, bare_s: float) -> list[Row]:
    bare = "Bare NumPy and LiteRT", bare_s * 1e6, Goal("target", 2)
    return _compared("Window to decision, µs", ours_s * 1e6, bare)


def store_rows(stores: Mapping[str, Figures]) -> list[Row]:
    ours, sqlite, duckdb = (stores[name] for name in ("sixc", "sqlite", "duckdb"))

    def ingest(until: str, per_s: Callable[[Figures], float]) -> list[Row]:
        return _compared(
            f"Cloud ingest of a backlog {until}, million readings a second",
            per_s(ours) / 1e6,
            ("SQLite", per_s(sqlite) / 1e6, Goal("target", 2, at_least=True)),
            ("DuckDB", per_s(duckdb) / 1e6, Goal("aim", 2, at_least=True)),
        )

    disk = "DuckDB", duckdb.bytes_per_reading, Goal("target", 1 / 2)
    return [
        *ingest("until acknowledged", lambda store: store.acknowledged_per_s),
        *ingest("until merged and rolled up", lambda store: store.settled_per_s),
        *_compared("Disk with rollups, bytes a reading", ours.bytes_per_reading, disk),
    ]


def loss_rows(outcomes: Mapping[Scenario, Outcome]) -> list[Row]:
    """What a killed broker loses is beyond any gateway behind it, and is shown in the table of faults."""
    counted = [outcome for scenario, outcome in outcomes.items() if not scenario.broker_dies]
    totals = {
        kind: Losses(*map(sum, zip(*(outcome[kind] for outcome in counted), strict=True)))
        for kind in faults.CONTENDERS
    }
    peers = "; ".join(f"{kind.name} {_losses(totals[kind])}" for kind in (Bridge, NodeRed, ThingsBoard))
    result = _result(not any(totals[Sixc] + totals[SixcOnYourBroker]))
    work = f"Lost / duplicated in {len(counted)} fault scenarios"
    return [(work, _losses(totals[Sixc]), peers, "", "target 0 / 0", result)]


def costs_table(single: Costs, batched: Costs) -> str:
    head = (
        "",
        "CPU, 1 a message",
        "Its broker's",
        "CPU, 100 a message",
        "Its broker's",
        "MB",
        "Its broker's",
    )
    rows = []
    for kind in single:
        both = single[kind], batched[kind]
        cpu = [cell for cost in both for cell in (_turns(cost), _figure(cost.broker_us))]
        memory = ([cost.memory_mb for cost in both], [cost.broker_mb for cost in both if cost.broker_mb])
        rows.append((kind.name, *cpu, *(", ".join(f"{mb:.0f}" for mb in each) for each in memory)))
    return markdown(head, rows)


def faults_table(outcomes: Mapping[Scenario, Outcome]) -> str:
    rows = (
        (scenario.name, f"{scenario.samples:,}", *map(_losses, outcome.values()))
        for scenario, outcome in outcomes.items()
    )
    return markdown(("Lost / duplicated", "Samples", *(kind.name for kind in faults.CONTENDERS)), rows)


def _compared(work: str, ours: float, *peers: tuple[str, float, Goal | None]) -> list[Row]:
    rows: list[Row] = []
    for peer, theirs, goal in peers:
        start, ratio = ("", "") if rows else (work, _figure(ours)), ours / theirs
        verdict = (str(goal), goal.result(ratio)) if goal else ("", "")
        rows.append((*start, f"{peer} {_figure(theirs)}", _figure(ratio), *verdict))
    return rows


def _turns(cost: Cost) -> str:
    spread = f" ({_figure(min(cost.turns_us))} to {_figure(max(cost.turns_us))})"
    return _figure(cost.cpu_us) + (spread if len(cost.turns_us) > 1 else "")


def _losses(losses: Losses) -> str:
    return f"{losses.lost:,} / {losses.duplicated:,}"


def _result(met: bool) -> str:
    return "met" if met else "**missed**"


def _figure(number: float | None) -> str:
    """Three digits."""
    return f"{number:,.{max(0, 2 - math.floor(math.log10(number)))}f}" if number else ""
