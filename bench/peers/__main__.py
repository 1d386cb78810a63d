"""sixc beside its peers, on the same work in one run. The tables go to stdout, and progress to stderr."""

import argparse
import os
import platform
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

from bench import sensors, store
from bench.measuring import recordings
from bench.models import speed
from bench.peers import costs, faults, installs, tables, uplink

_PARTS = ("gateway", "uplink", "agent", "decision", "store", "faults")
_BEGAN = time.monotonic()


def main() -> None:
    options = argparse.ArgumentParser(prog="bench.peers", description=__doc__)
    options.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(_PARTS)}; all by default")
    parts = options.parse_args().parts or _PARTS
    if unknown := set(parts).difference(_PARTS):
        options.error(f"there is no part {min(unknown)!r}: choose from {', '.join(_PARTS)}")
    _prepare(set(parts))
    # A process for each measurement, so that none shares another's interpreter lock, imports or memory.
    with ProcessPoolExecutor(len(faults.SCENARIOS) + 2, get_context("spawn"), max_tasks_per_child=1) as pool:

        def start(what: str, function: Callable[..., object], *arguments: object) -> Future[Any]:
            _say(what)
            return pool.submit(function, *arguments)

        sections = _measure(set(parts), start)
    _say("done")
    print(_setting(), *sections, sep="\n\n")


def _prepare(parts: set[str]) -> None:
    """All that can be missing, before the first minute is spent."""
    if parts & {"uplink", "store"}:
        recordings(uplink.RECORDING)
    installs.mosquitto()
    if parts & {"gateway", "faults"}:
        installs.node_red()
        installs.thingsboard()
    if "agent" in parts:
        installs.mqtt_io()


def _measure(parts: set[str], start: Callable[..., Future[Any]]) -> list[str]:
    """What only counts runs side by side. What is timed has the machine to itself, but for a row a second."""
    sent = start("uplink bytes", uplink.measure) if "uplink" in parts else None
    outcomes = _measure_faults(start) if "faults" in parts else {}
    rows, details = [], []
    if "gateway" in parts:
        jobs = [
            start(f"gateways, {job.samples_each} a message", costs.measure, job).result()
            for job in (costs.SINGLE, costs.BATCHED)
        ]
        rows += tables.gateway_rows(*jobs)
        details += ["Each gateway, in µs of CPU a sample and MB at the peak:", tables.costs_table(*jobs)]
    if sent:
        rows += tables.uplink_rows(sent.result())
    if "agent" in parts:
        rows += tables.agent_rows(start("the agent", sensors.beside_mqtt_io).result())
    if "decision" in parts:
        rows += tables.decision_rows(*start("a decision", speed.window_to_decision).result())
    if "store" in parts:
        rows += tables.store_rows(start("the store", store.beside_databases).result())
    if outcomes:
        rows += tables.loss_rows(outcomes)
        details += ["Each fault scenario:", tables.faults_table(outcomes)]
    return [tables.markdown(tables.TARGETS_HEAD, rows), *details]


def _measure_faults(start: Callable[..., Future[Any]]) -> dict[faults.Scenario, faults.Outcome]:
    """Starting five gateways takes both cores, so the scenarios overlap but do not start together."""
    outcomes = {}
    with get_context("spawn").Manager() as shared:
        for scenario in faults.SCENARIOS:
            started = shared.Event()
            outcome = outcomes[scenario] = start(scenario.name.lower(), faults.measure, scenario, started)
            while not (started.wait(1) or outcome.done()):
                pass
        return {scenario: outcome.result() for scenario, outcome in outcomes.items()}


def _setting() -> str:
    return (
        f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}, "
        f"Mosquitto {installs.mosquitto_version()}, Node-RED {installs.NODE_RED}, "
        f"ThingsBoard gateway {installs.THINGSBOARD}, mqtt-io {installs.MQTT_IO}."
    )


def _say(what: str) -> None:
    minutes, seconds = divmod(round(time.monotonic() - _BEGAN), 60)
    print(f"{minutes:2}:{seconds:02} {what}", file=sys.stderr, flush=True)


main()
