"""Follows the cloud's orders for models: fetches, checks and swaps them, and says how far it has come."""

import logging
import queue
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from sixc_core.delivery.deployment import (
    MAX_DEPLOYED_MODELS,
    Candidate,
    ModelOrder,
    ModelState,
    Running,
    mark_of,
)
from sixc_core.errors import ConfigError, DataError, StorageError
from sixc_core.names import check_part_name
from sixc_device.models.bench import Bench, Failure, Seating, describe
from sixc_device.models.library import Library
from sixc_device.models.lineup import Lineup, line_up
from sixc_device.models.slots import Installed, Slot
from sixc_device.models.trials import Tally
from sixc_device.plan import DeviceSettings, Plan
from sixc_device.reporter import Reporter

log = logging.getLogger(__name__)

_PERCENT_STEP = 10
_Role = tuple[str, int, bool]
"""Name, attempt, and whether it is in shadow."""


class Keeper:
    """It belongs to the thread that also follows the config. Others leave it jobs, and call `wake`."""

    def __init__(
        self,
        folder: Path,
        bench: Bench,
        reporter: Reporter,
        swap: Callable[[Seating], object],
        wake: Callable[[], object],
    ) -> None:
        self._library = Library(folder, reporter.fetcher.shelf)
        self._stored = self._library.stored
        self._shelf = reporter.fetcher.shelf
        self._bench = bench
        self._reporter = reporter
        self._swap = swap
        self._wake = wake
        self._lineup = Lineup(Plan(DeviceSettings()), Plan(DeviceSettings()))
        self._tallies: dict[_Role, Tally] = {}
        self._jobs: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        bench.on_failure = self._hear_failure
        reporter.fetcher.on_progress = lambda _digest: wake()
        reporter.fetcher.on_failure = lambda *failure: self._post(
            partial(self._library.refuse_file, *failure)
        )

    def arrange(self, parts: Plan, *, strict: bool = False) -> Lineup:
        """The models for a config. If `strict`, it must not put a deployed one out of work."""
        lineup = line_up(parts, self._stored.slots, self._library.load)
        if strict:
            self._check_others(lineup, "")
        return self._with_tallies(lineup)

    def adopt(self, lineup: Lineup) -> None:
        """The pipeline is about to follow its plan."""
        self._lineup = lineup

    def take(self, orders: dict[str, ModelOrder]) -> None:
        """What they withdraw ends at once, so that a config which comes with them may rely on that."""
        if orders == self._stored.orders:
            return
        self._stored.orders = orders
        for name, slot in self._stored.slots.items():
            order = orders.get(name, ModelOrder())
            if not order.active:
                slot.active = slot.previous = None
            # One that is being promoted stays, for its warm window.
            if slot.shadow and not any(_is(slot.shadow, each) for each in order.candidates):
                slot.shadow = None
        self._library.save()
        self._reseat()

    def advance(self) -> bool:
        """Do what has become possible. Says whether there is more."""
        for _ in range(self._jobs.qsize()):
            self._jobs.get()()
        if self._is_outdated():
            self._reseat()
        ready = next((each for each in self._pending() if self._shelf.has(each[1].digest)), None)
        self._tidy()
        self.report()
        if ready:
            self._try(*ready)
        return bool(ready)

    def report(self) -> None:
        pending = {name: candidate for name, candidate, _ in reversed(list(self._pending()))}
        names = sorted({*self._lineup.plan.detectors, *self._stored.slots, *self._stored.orders})
        states = {name: self._state(name, pending.get(name)) for name in names}
        self._reporter.show_models(states, mark_of(self._stored.orders))

    def _post(self, job: Callable[[], object]) -> None:
        self._jobs.put(job)
        self._wake()

    def _hear_failure(self, failure: Failure) -> bool:
        """In the thread that fed the model."""
        name, lineup = failure.name, self._lineup
        installed = (lineup.shadows if failure.in_shadow else lineup.active).get(name)
        if not installed or installed.candidate.digest != failure.digest:
            return False
        self._post(partial(self._library.refuse, name, installed.candidate.attempt, failure.problem))
        previous = self._stored.slots.get(name, Slot()).previous
        return name in lineup.parts.configured or previous not in (None, installed)

    def _pending(self) -> Iterator[tuple[str, Candidate, bool]]:
        """Each candidate that is ordered and is neither at work nor refused, and whether it is a shadow."""
        for name, order in self._stored.orders.items():
            slot = self._stored.slots.get(name, Slot())
            roles = (order.active, slot.active, False), (order.shadow, slot.shadow, True)
            for candidate, installed, in_shadow in roles:
                if not candidate or candidate.attempt in slot.refused:
                    continue
                if not _is(installed, candidate) or candidate.digest in self._lineup.missing:
                    yield name, candidate, in_shadow

    def _is_outdated(self) -> bool:
        lineup, slots = self._lineup, self._stored.slots
        working = (*lineup.active.items(), *lineup.shadows.items())
        refused = any(each.candidate.attempt in slots[name].refused for name, each in working)
        return refused or any(map(self._shelf.has, lineup.missing))

    def _reseat(self) -> None:
        self._seat(lineup := self.arrange(self._lineup.parts), self._bench.prepare(lineup.plan))

    def _seat(self, lineup: Lineup, seating: Seating) -> None:
        self.adopt(lineup)
        self._swap(seating)

    def _try(self, name: str, candidate: Candidate, in_shadow: bool) -> None:
        try:
            if not self._shelf.verify(candidate.digest):
                if self._shelf.has(candidate.digest):
                    raise StorageError("its file is damaged on the device's disk, and cannot be removed")
                return
            slot, lineup, seating = self._check(name, candidate, in_shadow)
            self._library.install(name, slot)
        except InterruptedError:
            return  # the machine is shutting down, which says nothing about the model
        except Exception as error:  # noqa: BLE001 (whatever it is, the model from before has to go on)
            self._library.refuse(name, candidate.attempt, describe(error))
            return
        self._seat(lineup, seating)
        log.info("model %s: %s is %s", name, candidate.digest[:12], "in shadow" if in_shadow else "in charge")

    def _check(self, name: str, candidate: Candidate, in_shadow: bool) -> tuple[Slot, Lineup, Seating]:
        """All that can go wrong does so here, before anything has changed."""
        check_part_name(name)
        if name not in list(self._stored.orders)[:MAX_DEPLOYED_MODELS]:
            raise ConfigError(f"a device runs at most {MAX_DEPLOYED_MODELS} deployed models")
        slot = self._stored.slots.get(name, Slot())
        known = any(each.candidate.digest == candidate.digest for each in slot.installed())
        latency_ns = 0 if known else self._library.examine(candidate.digest)
        slot = self._propose(name, slot, candidate, in_shadow)
        lineup = line_up(self._lineup.parts, self._stored.slots | {name: slot}, self._library.load)
        if problem := lineup.unfit.get((name, candidate.attempt)):
            raise ConfigError(problem)
        self._check_others(lineup, name)
        seating = self._bench.prepare(self._with_tallies(lineup).plan)
        seat = (seating.shadows if in_shadow else seating.active)[name]
        if seat.problem:
            raise DataError(seat.problem)
        seat.detector.check_latency(latency_ns)
        return slot if in_shadow else replace(slot, outputs=seat.detector.layout.channels), lineup, seating

    def _propose(self, name: str, slot: Slot, candidate: Candidate, in_shadow: bool) -> Slot:
        """The slot as it would be."""
        known = next((each for each in slot.installed() if _is(each, candidate)), None)
        new = Installed(candidate, known.inputs if known else self._match_inputs(name, candidate))
        if in_shadow:
            return replace(slot, shadow=new)
        shadow = None if _is(slot.shadow, candidate) else slot.shadow
        if slot.active and candidate.attempt < slot.active.candidate.attempt:
            # A version that has been rolled back is nothing to fall back on.
            return replace(slot, active=known or new, previous=None, shadow=shadow)
        outgoing = self._lineup.active.get(name)
        previous = outgoing if outgoing and outgoing.candidate.digest != candidate.digest else slot.previous
        return replace(slot, active=new, previous=previous, shadow=shadow)

    def _match_inputs(self, name: str, candidate: Candidate) -> dict[str, str]:
        from sixc_models.matching import match_inputs  # a device without models does without the interpreter

        if not (model := self._library.load(candidate.digest)):
            raise DataError("its file was damaged on the device's disk")
        plan = self._lineup.plan
        others = [each.layout.names for other, each in plan.detectors.items() if other != name]
        channels = [*self._lineup.parts.channels, *chain(*others)]
        configured, before = plan.configured.get(name), self._lineup.active.get(name)
        hints = (configured.settings.inputs if configured else {}) | (before.inputs if before else {})
        sensor = configured.settings.sensor if configured else None
        return match_inputs(model, channels, candidate.inputs, hints, sensor)

    def _check_others(self, lineup: Lineup, but: str) -> None:
        for name, installed in self._lineup.active.items():
            if name != but and (problem := lineup.unfit.get((name, installed.candidate.attempt))):
                raise ConfigError(
                    f"the deployed model {name} could not go on ({problem}): remove it from the device first"
                )

    def _with_tallies(self, lineup: Lineup) -> Lineup:
        for (name, _, in_shadow), installed in _roles(lineup).items():
            if windows := installed.candidate.trial_windows:
                role = name, installed.candidate.attempt, in_shadow
                tally = self._tallies.setdefault(role, Tally(windows, self._wake, installed.trial))
                (lineup.plan.shadow_tallies if in_shadow else lineup.plan.tallies)[name] = tally
        return lineup

    def _tidy(self) -> None:
        roles = _roles(self._lineup)
        self._tallies = {role: tally for role, tally in self._tallies.items() if role in roles}
        for role, tally in self._tallies.items():
            if not tally.open and not roles[role].trial:
                roles[role].trial = tally.report
                self._library.save()
        wanted = {candidate.digest: candidate.size_bytes for _, candidate, _ in self._pending()}
        self._reporter.post(partial(self._reporter.fetcher.want, wanted))
        self._library.tidy_slots(self._lineup.plan)
        self._library.tidy_files(wanted, working={each.candidate.digest for each in roles.values()})

    def _state(self, name: str, pending: Candidate | None) -> ModelState:
        attempt, reason = self._library.refusal(name, self._lineup.unfit)
        percent = None
        if pending:
            arrived = (
                pending.size_bytes
                if self._shelf.has(pending.digest)
                else self._shelf.received(pending.digest)
            )
            percent = min(100, 100 * arrived // pending.size_bytes // _PERCENT_STEP * _PERCENT_STEP)
        return ModelState(self._running(name, False), self._running(name, True), percent, attempt, reason)

    def _running(self, name: str, in_shadow: bool) -> Running | None:
        lineup = self._lineup
        if not (detector := (lineup.plan.shadows if in_shadow else lineup.plan.detectors).get(name)):
            return None
        installed = (lineup.shadows if in_shadow else lineup.active).get(name)
        attempt = installed.candidate.attempt if installed else 0
        tally = self._tallies.get((name, attempt, in_shadow))
        inputs = tuple(channel.name for channel in detector.inputs.channels)
        return Running(detector.digest, attempt, tally.report if tally else None, inputs)


def _is(installed: Installed | None, candidate: Candidate) -> bool:
    has = installed and (installed.candidate.digest, installed.candidate.attempt)
    return has == (candidate.digest, candidate.attempt)


def _roles(lineup: Lineup) -> dict[_Role, Installed]:
    return {
        (name, each.candidate.attempt, in_shadow): each
        for in_shadow, working in ((False, lineup.active), (True, lineup.shadows))
        for name, each in working.items()
    }
