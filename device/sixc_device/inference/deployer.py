"""Follows the cloud's orders for models: fetches, checks and swaps them, and says how far it has come."""

import logging
import queue
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from sixc_core.data.config import Place
from sixc_core.data.names import check_part_name, short_id
from sixc_core.errors import ConfigError, DataError, StorageError, describe
from sixc_core.forwarding.forwarder import Forwarder
from sixc_core.protocol.deployment import (
    MAX_DEPLOYED_MODELS,
    Candidate,
    ModelOrder,
    ModelState,
    mark_of,
)
from sixc_device.config.plan import DeviceSettings, Plan, Role
from sixc_device.inference.library import Library
from sixc_device.inference.runner import Runner, Swap
from sixc_device.inference.selection import Selection, select
from sixc_device.inference.slots import Installed, Slot
from sixc_device.inference.trials import TrialCounter

if TYPE_CHECKING:
    from sixc_models.runtime.host import Host

log = logging.getLogger(__name__)

_PERCENT_STEP = 10


class Deployer:
    """It belongs to the thread that also follows the config. Others leave it jobs, and call `wake`."""

    def __init__(
        self,
        folder: Path,
        runner: Runner,
        forwarder: Forwarder,
        swap_models: Callable[[Swap], object],
        wake: Callable[[], object],
    ) -> None:
        self._blobs = forwarder.fetcher.blobs
        self._library = Library(folder, self._blobs)
        self._stored = self._library.stored
        self._runner = runner
        self._forwarder = forwarder
        self._swap_models = swap_models
        self._wake = wake
        self._selection = Selection(Plan(DeviceSettings()), Plan(DeviceSettings()))
        self._jobs: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._awaited: dict[str, Future[Any]] = {}
        """By digest: the part of a candidate's check that is under way elsewhere, and may hang there."""

    def arrange(self, base: Plan, *, strict: bool = False) -> tuple[Selection, Swap]:
        """The models for a config. If `strict`, it must not put one out of work."""
        selection = self._select(base, self._stored.slots)
        swap = self._prepare(selection)
        if strict:
            self._check_others(selection)
            self._check_own(swap)
            for name, problem in selection.plan.outages.items():
                if name not in self._selection.plan.outages:
                    raise ConfigError(f"no model {name} could run with it: {problem}")
        return selection, swap

    def adopt(self, selection: Selection) -> None:
        """The pipeline is about to follow its plan."""
        self._selection = selection

    def take(self, orders: dict[str, ModelOrder]) -> None:
        """What they withdraw ends at once, so that a config which comes with them may rely on that."""
        if orders == self._stored.orders:
            return
        self._stored.orders = orders
        for name, slot in self._stored.slots.items():
            slot.withdraw_all_but(orders.get(name, ModelOrder()))
        self._library.save()
        self._put_to_work(*self.arrange(self._selection.base))

    def advance(self) -> bool:
        """Take the next step that has become possible. Says whether there is more."""
        for _ in range(self._jobs.qsize()):
            self._jobs.get()()
        if self._is_outdated():
            self._put_to_work(*self.arrange(self._selection.base))
        if ready := next((each for each in self._pending() if self._can_go_on(each[1].digest)), None):
            self._try(*ready)
        self._tidy()
        return bool(ready)

    def report(self) -> tuple[dict[str, ModelState], int]:
        """Each model's state, and the mark of the orders that it follows."""
        names = sorted({*self._selection.plan.detectors, *self._stored.slots, *self._stored.orders})
        return {name: self._state(name) for name in names}, mark_of(self._stored.orders)

    def fetch_progressed(self, digest: str) -> None:
        self._wake()

    def fetch_failed(self, digest: str, problem: str) -> None:
        self._post(self._library.refuse_file, digest, problem)

    def _post(self, job: Callable[..., object], *arguments: object) -> None:
        self._jobs.put(partial(job, *arguments))
        self._wake()

    def _hear_failure(self, role: Role, host: "Host") -> bool:
        """In the thread that fed the model. Says whether there is one to fall back on."""
        name, selection = role.name, self._selection
        installed = selection.deployed.get(role)
        if not installed or installed.candidate.digest != host.detector.digest:
            return False
        self._post(self._library.refuse, name, installed.candidate.attempt, host.problem)
        return name in selection.base.configured or self._stored.slot(name).previous not in (None, installed)

    def _pending(self) -> Iterator[tuple[Role, Candidate]]:
        """The candidates that are ordered, and are neither at work nor refused."""
        for name, order in self._stored.orders.items():
            slot = self._stored.slot(name)
            for role, candidate, installed in (
                (Role(name), order.active, slot.active),
                (Role(name, in_shadow=True), order.shadow, slot.shadow),
            ):
                if not candidate or candidate.attempt in slot.refused:
                    continue
                is_there = installed and installed.is_of(candidate)
                if not is_there or candidate.digest in self._selection.missing:
                    yield role, candidate

    def _is_outdated(self) -> bool:
        """A model at work has been refused, or a missing file is back."""
        refused = any(
            installed.candidate.attempt in self._stored.slot(role.name).refused
            for role, installed in self._selection.deployed.items()
        )
        return refused or any(map(self._blobs.has, self._selection.missing))

    def _prepare(self, selection: Selection) -> Swap:
        plan = selection.plan
        return Swap(plan, self._runner.prepare(plan), selection.trials, self._hear_failure)

    def _put_to_work(self, selection: Selection, swap: Swap) -> None:
        self.adopt(selection)
        self._swap_models(swap)

    def _select(self, base: Plan, slots: dict[str, Slot]) -> Selection:
        """Trials that are under way go on."""
        before, selection = self._selection, select(base, slots, self._library.load)
        for role, installed in selection.deployed.items():
            if role in before.trials and before.deployed[role].is_of(installed.candidate):
                selection.trials[role] = before.trials[role]
            elif windows := installed.candidate.trial_windows:
                selection.trials[role] = TrialCounter(windows, self._wake, installed.trial)
        return selection

    def _can_go_on(self, digest: str) -> bool:
        return self._blobs.has(digest) and (digest not in self._awaited or self._awaited[digest].done())

    def _is_done(self, digest: str, step: Future[Any]) -> bool:
        """If not, this thread does other work, and is woken to check that file's candidate anew."""
        if not (done := step.done()):
            self._awaited[digest] = step
            step.add_done_callback(lambda _: self._wake())
        return done

    def _try(self, role: Role, candidate: Candidate) -> None:
        try:
            if not (checked := self._check(role, candidate)):
                return
            slot, selection, swap = checked
            self._library.install(role.name, slot)
        except InterruptedError:  # the machine is shutting down, which says nothing about the model
            self._library.examined.pop(candidate.digest, None)
            return
        except Exception as error:  # noqa: BLE001 (whatever it is, the model from before has to go on)
            self._library.refuse(role.name, candidate.attempt, describe(error))
            return
        self._put_to_work(selection, swap)
        where = "in shadow" if role.in_shadow else "in charge"
        log.info("model %s: %s is %s", role.name, short_id(candidate.digest), where)

    def _check(self, role: Role, candidate: Candidate) -> tuple[Slot, Selection, Swap] | None:
        """All that can go wrong does so here, before anything has changed. None if it is too soon to say."""
        name, digest = role.name, candidate.digest
        if not self._blobs.verify(digest):
            if self._blobs.has(digest):
                raise StorageError("its file is damaged on the device's disk, and cannot be removed")
            return None
        if (examined := self._library.examine(name, digest)) and not self._is_done(digest, examined):
            return None
        latency_ns = examined.result() if examined else 0
        check_part_name(name)
        if name not in list(self._stored.orders)[:MAX_DEPLOYED_MODELS]:
            raise ConfigError(f"a device runs at most {MAX_DEPLOYED_MODELS} deployed models")
        slot = self._slot_with(role, candidate)
        selection = self._select(self._selection.base, self._stored.slots | {name: slot})
        if problem := selection.unfit.get((name, candidate.attempt)):
            raise ConfigError(problem)
        self._check_others(selection, but=name)
        swap = self._prepare(selection)
        host = swap.hosts[role]
        if not self._is_done(digest, host.ready):
            return None
        if host.problem:
            raise DataError(host.problem)
        host.detector.check_latency(latency_ns)
        if not role.in_shadow:
            slot = replace(slot, outputs=host.detector.layout.channels)
        return slot, selection, swap

    def _slot_with(self, role: Role, candidate: Candidate) -> Slot:
        slot = self._stored.slot(role.name)
        known = slot.find(candidate)
        new = Installed(candidate, known.inputs if known else self._match_inputs(role.name, candidate))
        if role.in_shadow:
            return replace(slot, shadow=new)
        return slot.with_active(new, outgoing=self._selection.deployed.get(role))

    def _match_inputs(self, name: str, candidate: Candidate) -> dict[str, str]:
        from sixc_models.runtime.matching import match_inputs  # a device without models does without it

        if not (model := self._library.load(candidate.digest)):
            raise DataError("its file was damaged on the device's disk")
        plan = self._selection.plan
        channels = list(self._selection.base.channels)
        for other, detector in plan.detectors.items():
            if other != name:
                channels += detector.layout.names
        configured, before = plan.configured.get(name), self._selection.deployed.get(Role(name))
        hints = (configured.settings.inputs if configured else {}) | (before.inputs if before else {})
        sensor = configured.settings.sensor if configured else None
        return match_inputs(model, channels, candidate.inputs, hints, sensor)

    def _check_others(self, selection: Selection, but: str = "") -> None:
        """Shadows make way."""
        for (name, in_shadow), installed in self._selection.deployed.items():
            problem = selection.unfit.get((name, installed.candidate.attempt))
            if problem and not in_shadow and name != but:
                raise ConfigError(
                    f"the deployed model {name} could not go on ({problem}): remove it from the device first"
                )

    def _check_own(self, swap: Swap) -> None:
        """The models that a config brings or changes. It is refused if one is slow, fails or hangs."""
        known = [each.fingerprint for each in self._selection.plan.detectors.values()]
        for detector in swap.plan.unexamined:
            if detector.fingerprint not in known:
                (host := swap.hosts[Role(detector.name)]).ready.result()
                if host.problem:
                    raise (Place(swap.plan.file) / "models" / detector.name).error(host.problem)

    def _tidy(self) -> None:
        deployed = self._selection.deployed
        for role, trial in self._selection.trials.items():
            if trial.finished and not deployed[role].trial:
                deployed[role].trial = trial.report
                self._library.save()
        wanted = {candidate.digest: candidate.size_bytes for _, candidate in self._pending()}
        self._forwarder.post(partial(self._forwarder.fetcher.want, wanted, self))
        self._forwarder.post(partial(self._blobs.abandon_all_but, wanted))
        self._awaited = {digest: step for digest, step in self._awaited.items() if digest in wanted}
        self._runner.drop_candidates(but=wanted)
        self._library.tidy_slots(self._selection.plan)
        self._library.tidy_files(wanted, working={each.candidate.digest for each in deployed.values()})

    def _state(self, name: str) -> ModelState:
        pending = next((candidate for role, candidate in self._pending() if role.name == name), None)
        return ModelState(
            self._selection.running(Role(name)),
            self._selection.running(Role(name, in_shadow=True)),
            self._fetched_percent(pending) if pending else None,
            *self._library.refusal(name, self._selection.unfit),
        )

    def _fetched_percent(self, candidate: Candidate) -> int:
        if self._blobs.has(candidate.digest):
            return 100
        percent = 100 * self._blobs.received(candidate.digest) // candidate.size_bytes
        return min(100, percent - percent % _PERCENT_STEP)
