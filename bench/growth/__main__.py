"""Prints what each route, page, command and background round costs on both installations, worst first.

The figures are the cloud's processor time and SQLite's own count of its steps, which other work on the
machine hardly changes. What has ten times the answer may take ten times as long.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import httpx2
import sqlalchemy as sa
import typer
from fastapi.routing import APIRoute, iter_route_contexts

from bench.growth import tour
from bench.growth.installation import Installation
from sixc.main import COMMANDS, build_app
from sixc_cloud.app import FEATURES
from sixc_cloud.features.alerts.notifier import claim_targets
from sixc_cloud.features.deletion.job import finish_deletions, run_deletions
from sixc_cloud.ingest.desired_state import orders_for
from sixc_cloud.readings.compaction import compact
from sixc_cloud.readings.retention import prune
from sixc_core.runtime.workers import Workers

from support.cloud_app import PASSWORD
from support.scripted_fleet import AIR
from support.site import SIXC

_SCALES = (1, 10)
_TURNS = 3
_STEPS_PER_TICK = 100


@dataclass
class Cost:
    cloud_ms: float = 0
    children_ms: float = 0
    """Of a command's process, or of one that the cloud has started."""
    queries: int = 0
    steps: int = 0
    answer_bytes: int = 0

    @property
    def ms(self) -> float:
        return self.cloud_ms + self.children_ms


class Meter:
    """The cloud runs in this process, on other threads than the caller's."""

    def __init__(self, site: Installation, http: httpx2.Client) -> None:
        self.costs: dict[str, Cost] = {}
        self.site, self._http, self._cost = site, http, Cost()
        engine = site.cloud.database.engine
        sa.event.listen(engine, "before_cursor_execute", self._count_query)
        sa.event.listen(engine, "checkout", self._count_steps)

    def ask(
        self,
        route: str,
        body: object = None,
        *,
        content: bytes | None = None,
        form: Any = None,
        **values: Any,
    ) -> Any:
        method, path = route.split()
        token = values.pop("token", self.site.cloud.admin_token)
        address = path.format_map(defaultdict(lambda: 1, tour.path_values(self.site, path) | values))
        options = {
            "json": body,
            "content": content,
            "data": form,
            "headers": {"Authorization": f"Bearer {token}"},
        }
        with self._measuring(route) as cost:
            reply = self._http.request(method, address, **options)
            cost.answer_bytes = len(reply.content)
        self._http.cookies.clear()
        if reply.is_error:
            sys.exit(f"{route} failed: {reply.status_code} {reply.text[:300]}")
        return reply.json() if reply.content.startswith(b"{") and method != "GET" else None

    def run(self, line: str) -> None:
        site, name = (
            self.site,
            next(name for name in _COMMAND_NAMES if f"sixc {line} ".startswith(f"{name} ")),
        )
        environment = os.environ | {"XDG_CONFIG_HOME": str(site.folder)}
        if name not in ("sixc login", "sixc logout"):
            environment |= {"SIXC_URL": site.url, "SIXC_TOKEN": site.cloud.admin_token}
        with self._measuring(name) as cost:
            options = {"input": f"{PASSWORD}\n", "capture_output": True, "text": True, "cwd": site.folder}
            done = subprocess.run([*SIXC, *line.split()], env=environment, **options)
            cost.answer_bytes = len(done.stdout)
        if done.returncode:
            sys.exit(f"sixc {line} failed: {done.stderr}")

    def do_round(self, name: str, work: Callable[[], object]) -> None:
        with self._measuring(f"round: {name}", on_this_thread=True):
            work()

    @contextmanager
    def _measuring(self, name: str, *, on_this_thread: bool = False) -> Iterator[Cost]:
        """It keeps the cheapest turn."""

        def clocks_ms() -> tuple[float, float]:
            own_s = time.process_time() - (0 if on_this_thread else time.thread_time())
            return 1000 * own_s, 1000 * sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

        cost, before = Cost(), clocks_ms()
        self._cost = cost
        yield cost
        cost.cloud_ms, cost.children_ms = (now - then for now, then in zip(clocks_ms(), before, strict=True))
        self._cost = Cost()
        self.costs[name] = min(self.costs.get(name, cost), cost, key=lambda each: each.ms)

    def _count_query(self, *_: object) -> None:
        self._cost.queries += 1

    def _count_steps(self, connection: Any, *_: object) -> None:
        def tick() -> None:
            self._cost.steps += _STEPS_PER_TICK

        connection.set_progress_handler(tick, _STEPS_PER_TICK)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument(
        "--no-commands", action="store_true", help="leave out the commands, which take longest"
    )
    with_commands = not options.parse_args().no_commands
    with ExitStack() as cleanup:
        meters = [_meter(scale, cleanup) for scale in _SCALES]
        routes = _routes(meters[0].site)
        _measure(meters, routes, with_commands)
        _measure_recovery(meters, with_commands)
    small, large = (meter.costs for meter in meters)
    print(f"{'':64} {'ms':>8} {'ms':>8} {'ratio':>6} {'answer':>7} {'queries':>11} {'1,000 steps':>13}")
    for name in sorted(small, key=lambda name: -large[name].ms / small[name].ms):
        print(_line(name, small[name], large[name]))
    timed = {name.partition("?")[0] for name in small}
    left_out = [name for name in routes + _COMMAND_NAMES * with_commands if name not in timed]
    print(f"\n{len(timed)} timed. Not timed:")
    for name in left_out:
        print(f"{name:64} {_excuse(name) or 'FORGOTTEN: add it to bench/growth/tour.py'}")
    sys.exit(not all(map(_excuse, left_out)))


def _meter(scale: int, cleanup: ExitStack) -> Meter:
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    site = cleanup.enter_context(Installation(folder, scale))
    return Meter(site, cleanup.enter_context(httpx2.Client(base_url=site.url, trust_env=False, timeout=300)))


def _measure(meters: list[Meter], routes: list[str], with_commands: bool) -> None:
    """The installations take turns, so that a busy spell of the machine slows both."""
    for route in routes:
        method, path = route.split()
        if method == "GET" and not _excuse(route) and path != tour.SIGN_IN_LINK:
            for query, _, meter in product(tour.QUERIES.get(path, [""]), range(_TURNS), meters):
                meter.ask(f"{route}?{query}".rstrip("?"))
    for turn, meter in product(range(_TURNS), meters):
        tour.change_by_api(meter.site, meter.ask, turn)
        meter.do_round("a deletion", lambda cloud=meter.site.cloud: list(finish_deletions(cloud)))
    for _, meter in product(range(_TURNS), meters):
        for name, work in _rounds(meter.site).items():
            meter.do_round(name, work)
    if with_commands:
        _run_commands(meters, tour.command_lines)


def _measure_recovery(meters: list[Meter], with_commands: bool) -> None:
    for meter in meters:
        meter.site.restore(differences=2 * _TURNS + 2)
    for turn, meter in product(range(_TURNS), meters):
        tour.recover_by_api(meter.site, meter.ask, turn)
    if with_commands:
        _run_commands(meters, tour.recovery_command_lines)


def _run_commands(meters: list[Meter], lines_of: Callable[[Installation], list[str]]) -> None:
    for lines in zip(*(lines_of(meter.site) for meter in meters), strict=True):
        for meter, line in zip(meters, lines, strict=True):
            with _deleting(meter.site) if line.startswith("delete ") else nullcontext():
                meter.run(line)


@contextmanager
def _deleting(site: Installation) -> Iterator[None]:
    """`sixc delete` waits for this job. No job runs otherwise, as it would add to what is measured."""
    workers = Workers()
    job = workers.start("deletions", lambda: run_deletions(site.cloud, workers))
    try:
        yield
    finally:
        workers.stop()
        job.join()


def _rounds(site: Installation) -> dict[str, Callable[[], object]]:
    cloud = site.cloud

    def load_orders() -> None:
        with cloud.database.read() as connection:
            orders_for(connection, FEATURES, site.gateway.id, site.now)

    return {
        "a live reading": lambda: site.store("pump", AIR, [site.now], [20]),
        "a gateway's hello": lambda: site.hello("plant", None),
        "a site's orders": load_orders,
        "merging": lambda: list(compact(cloud.database)),
        "retention": lambda: list(prune(cloud.database, site.now)),
        "conditions": site.conditions.check,
        "notifications": lambda: claim_targets(cloud),
        "staging": site.move_on,
    }


def _line(name: str, small: Cost, large: Cost) -> str:
    answer = (large.answer_bytes or 1) / (small.answer_bytes or 1)
    queries, steps = f"{small.queries} {large.queries}", f"{small.steps // 1000} {large.steps // 1000}"
    times = f"{small.ms:8.1f} {large.ms:8.1f} {large.ms / small.ms:6.1f}"
    return f"{name:64} {times} {answer:7.1f} {queries:>11} {steps:>13}"


def _routes(site: Installation) -> list[str]:
    routes = [each for each in iter_route_contexts(site.app.routes) if isinstance(each.route, APIRoute)]
    return [f"{method} {route.path_format}" for route in routes for method in route.methods]


def _commands(name: str, command: Any) -> Iterator[str]:
    if not hasattr(command, "commands"):
        yield name
    for word, inner in getattr(command, "commands", {}).items():
        yield from _commands(f"{name} {word}", inner)


def _excuse(name: str) -> str:
    return next((why for start, why in tour.UNTIMED.items() if f"{name} ".startswith(f"{start} ")), "")


_COMMAND_NAMES = [
    name
    for word in COMMANDS
    for name in _commands(f"sixc {word}", typer.main.get_command(build_app(word)).commands[word])
]

main()
