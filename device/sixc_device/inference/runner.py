"""Hands readings to the models, in charge and in shadow, and says what happens when one fails."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from sixc_core.data.batch import Batch
from sixc_core.data.names import owner_of
from sixc_device.config.plan import Plan, Role
from sixc_device.inference.live_model import LiveModel
from sixc_device.inference.recent import Recent
from sixc_device.inference.trials import TrialCounter

if TYPE_CHECKING:
    from sixc_models.runtime.detector import Detector, Outcome

# The share of its backlog limit at which a model asks the sensors that can wait to do so.
_CONGESTED = 0.25
# The share from which a late decision is the model's own fault.
_BEHIND = 0.02


class Failure(NamedTuple):
    role: Role
    digest: str
    problem: str


class Swap(NamedTuple):
    """A plan's models, ready to take over."""

    plan: Plan
    models: dict[Role, LiveModel]
    trials: Mapping[Role, TrialCounter]


class Runner:
    """It is called within a step of the pipeline, except where a method says that it waits or prepares."""

    def __init__(
        self,
        step: Callable[[], AbstractContextManager[object]],
        on_outcome: Callable[["Outcome"], object],
        on_outage: Callable[[str, str], object],
    ) -> None:
        """`on_outage` gets the name and the problem of a model whose channels have become unknown."""
        self.on_failure: Callable[[Failure], bool] = lambda _: False
        """Says whether another model is about to take its place."""
        self._step = step
        self._on_outcome = on_outcome
        self._on_outage = on_outage
        self._recent = Recent()
        self._candidates: list[LiveModel] = []
        self._models: dict[Role, LiveModel] = {}
        self._keep({})

    @property
    def congested(self) -> bool:
        return any(model.worker.backlog > _CONGESTED for model in self._models.values())

    @property
    def problems(self) -> dict[str, str]:
        """Of the models in charge that still give results."""
        return {
            name: problem for name, model in self._in_charge.items() if (problem := model.worker.lag_problem)
        }

    def prepare(self, plan: Plan, trials: Mapping[Role, TrialCounter]) -> Swap:
        """A model that is here already keeps its state. The others are primed while readings go on."""
        self.drop_candidates()
        spare = list(self._models.values())
        roles = plan.detectors_by_role.items()
        return Swap(plan, {role: self._reuse_or_start(each, spare, plan) for role, each in roles}, trials)

    def drop_candidates(self) -> None:
        """Those that were prepared and never installed."""
        for model in self._candidates:
            model.worker.stop()
        self._candidates = []

    def install(self, swap: Swap, drift_states: dict[str, bytes]) -> None:
        for role, model in swap.models.items():
            self._prime(model)
            model.primed_to = None
            memory = None if role.in_shadow else drift_states.get(role.name, b"")
            model.assign(swap.trials.get(role), memory)
            if not role.in_shadow and model is not self._models.get(role):
                model.worker.submit(model.detector.take_over)
        self._candidates = []
        self._keep(swap.models)
        self._recent.forget(lambda channel: channel not in swap.plan.channels)
        self._recent.favour(
            {channel.name for each in swap.models.values() for channel in each.detector.inputs.channels}
        )
        self._drop_failed()
        for name in drift_states.keys() - self._in_charge.keys():
            del drift_states[name]
        for name, problem in swap.plan.outages.items():
            self._on_outage(name, problem)

    def deciding_on(self, batches: list[Batch]) -> list[str]:
        """The channels for which these readings may be about to give results."""
        detectors = [model.detector for model in self._in_charge.values()]
        driven = (d for d in detectors if any(0 in d.inputs.lines_in(batch.layout) for batch in batches))
        return [name for detector in driven for name in detector.layout.names]

    def channels_of(self, name: str) -> Sequence[str]:
        return self._in_charge[name].detector.layout.names

    def offer(self, batches: list[Batch], *, may_skip: bool) -> None:
        """Live readings. Each model in charge comes back to `on_outcome` when it has decided."""
        self._recent.add(batches)
        for role, model in self._models.items():
            if read := model.reads(batches):
                if may_skip and model.worker.backlog >= 1:
                    model.worker.skip_backlog()
                    if not role.in_shadow:
                        self._on_outage(role.name, model.worker.lag_problem)
                model.feed(read, self._incumbent(role), partial(self._deliver, model))

    def wait_for_outcomes(self, batches: list[Batch], conclude: Callable[[list["Outcome"]], object]) -> None:
        """A recording waits for each model in turn, so that it gives the same answers at any speed.

        `conclude` runs in a step, with the outcomes of whichever models are in charge by then.
        """
        done: dict[LiveModel, Outcome | None] = {}
        while True:
            with self._step():
                outcomes = [each for model in self._in_charge.values() if (each := done.get(model))]
                seen = batches + [result for each in outcomes for result in each.results]
                owing = (each for each in self._models.items() if each[1] not in done and each[1].reads(seen))
                if not (turn := next(owing, None)):
                    self._recent.add(seen)
                    conclude(outcomes)
                    return
                role, model = turn
                job = model.feed(model.reads(seen), self._incumbent(role))
            done[model] = answer[0] if (answer := job.result()) else None

    def wait(self) -> None:
        """Until the models have decided on all that they have been given."""
        for model in list(self._models.values()):
            model.worker.wait()

    def close(self) -> None:
        """It waits a little for the decisions that are under way."""
        with self._step():
            workers = [model.worker for model in (*self._models.values(), *self._candidates)]
            self._keep({})
        if workers:
            from sixc_models.runtime.worker import (
                stop_all,  # a device without models does without the interpreter
            )

            stop_all(workers)

    def lose(self, channels: Collection[str]) -> None:
        self._recent.forget(lambda channel: channel in channels)
        for model in self._models.values():
            model.lose(channels)

    def with_results(self, channels: Collection[str]) -> list[str]:
        """These channels, and those of the models that they drive."""
        driven = list(channels)
        for model in self._in_charge.values():
            if model.detector.inputs.channels[0].name in driven:
                driven += model.detector.layout.names
        return driven

    def starved_by(self, name: str, faulty: Collection[str]) -> str | None:
        """The sensor or model for want of whose readings this one gives no decision."""
        if not (model := self._in_charge.get(name)) or name in faulty or model.worker.backlog > _BEHIND:
            return None
        inputs: Sequence[str] = [owner_of(channel.name) for channel in model.detector.inputs.channels]
        return next((each for each in inputs if each in faulty), owner_of(model.detector.lacking.name))

    def causes(self, name: str) -> list[str]:
        return self._in_charge[name].detector.causes() if name in self._in_charge else []

    def _keep(self, models: dict[Role, LiveModel]) -> None:
        for model in self._models.values():
            if model not in models.values():
                model.worker.stop()
        self._models = models
        self._in_charge = {role.name: model for role, model in models.items() if not role.in_shadow}

    def _incumbent(self, role: Role) -> LiveModel | None:
        return self._in_charge.get(role.name) if role.in_shadow else None

    def _deliver(self, model: LiveModel, outcome: "Outcome") -> None:
        with self._step():
            if self._in_charge.get(outcome.name) is model:
                self._on_outcome(outcome)
                self.offer(outcome.results, may_skip=True)

    def _reuse_or_start(self, detector: "Detector", spare: list[LiveModel], plan: Plan) -> LiveModel:
        for model in spare:
            if (model.detector.name, model.detector.fingerprint) == (detector.name, detector.fingerprint):
                spare.remove(model)
                return model
        self._candidates.append(model := LiveModel(detector, self._hear_failure))
        if detector in plan.unexamined:
            model.worker.submit(detector.check_speed)
        self._prime(model)
        return model

    def _prime(self, model: LiveModel) -> None:
        if model.primed_to is not None:
            with self._step():
                model.prime(self._recent.needed_by(model.detector, model.primed_to))
                model.primed_to = self._recent.serial

    def _hear_failure(self) -> None:
        with self._step():
            self._drop_failed()

    def _drop_failed(self) -> None:
        failed = {role: model for role, model in self._models.items() if model.problem}
        self._keep({role: model for role, model in self._models.items() if role not in failed})
        for role, model in failed.items():
            has_successor = self.on_failure(Failure(role, model.detector.digest, model.problem))
            if not has_successor and not role.in_shadow:
                self._on_outage(role.name, model.problem)
