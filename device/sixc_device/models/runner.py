"""Runs the models in the pipeline: those in charge, their shadows, and what happens when one fails."""

from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from time import thread_time_ns
from typing import TYPE_CHECKING, NamedTuple

from sixc_core.batch import Batch
from sixc_core.errors import describe
from sixc_device.models.crashes import signed
from sixc_device.models.recent import Recent
from sixc_device.models.trials import Incumbent, TrialCounter
from sixc_device.plan import Plan, Role

if TYPE_CHECKING:
    from sixc_models.detector import Detector


class Failure(NamedTuple):
    role: Role
    digest: str
    problem: str


class LiveModel:
    """One model with its state. Whatever it raises ends here, as its `problem`."""

    def __init__(self, detector: "Detector") -> None:
        detector.start()
        self.detector = detector
        self.problem = ""
        self.trial: TrialCounter | None = None
        self.primed_to: int | None = 0
        """The serial of the last batch that it has had; None once it is at work."""
        self._feed = signed(detector)
        self._latest: list[Batch] = []
        """Its last results, after those that stood until then."""

    def feed(self, batches: list[Batch], incumbent: "LiveModel | None" = None) -> list[Batch]:
        """A shadow's trial compares its results with those of the `incumbent`, which has gone first."""
        began = thread_time_ns() if self.trial else 0
        try:
            if results := [result for each in batches if (result := self._feed(each))]:
                self._latest = self._latest[-1:] + results
                if self.trial:
                    cost_ns, standing = thread_time_ns() - began, incumbent.standing() if incumbent else None
                    self.trial.count(self.detector, Batch.join(results), cost_ns, standing)
                    if self.trial.finished:
                        self.trial = None
        except Exception as error:  # noqa: BLE001 (sensors, rules and the other models have to go on)
            self.problem = f"it failed while running: {describe(error)}"
            return []
        return results

    def standing(self) -> Incumbent | None:
        return Incumbent(self.detector, Batch.join(self._latest)) if self._latest else None


class Swap(NamedTuple):
    """A plan's models, primed and ready to take over."""

    plan: Plan
    models: dict[Role, LiveModel]
    trials: Mapping[Role, TrialCounter]


class Runner:
    """All but `prepare` is called with the pipeline's lock held."""

    def __init__(self, lock: AbstractContextManager[object], on_outage: Callable[[str, str], object]) -> None:
        """`on_outage` gets the name and the problem of a model whose channels have become unknown."""
        self.on_failure: Callable[[Failure], bool] = lambda _: False
        """Says whether another model is about to take its place."""
        self._lock = lock
        self._on_outage = on_outage
        self._recent = Recent()
        self._keep({})

    def prepare(self, plan: Plan, trials: Mapping[Role, TrialCounter]) -> Swap:
        """A model that is here already keeps its state. The others are primed while readings go on."""
        with self._lock:
            spare = list(self._models.values())
        models = {role: self._reuse_or_prime(each, spare) for role, each in plan.detectors_by_role.items()}
        return Swap(plan, models, trials)

    def install(self, swap: Swap) -> None:
        for role, model in swap.models.items():
            self._prime(model)
            model.primed_to, model.trial = None, swap.trials.get(role)
            if not role.in_shadow and model is not self._models.get(role):
                model.detector.take_over()
        self._keep(swap.models)
        self._recent.forget(lambda channel: channel not in swap.plan.channels)
        self._recent.favour(
            {channel.name for each in swap.models.values() for channel in each.detector.inputs.channels}
        )
        self._drop_failed()
        for name, problem in swap.plan.outages.items():
            self._on_outage(name, problem)

    def decide(self, batches: list[Batch]) -> None:
        """Appends the results of the models in charge."""
        for model in self._in_charge.values():
            batches += model.feed(batches)
            if model.problem:
                self._drop_failed()

    def run_shadows(self, batches: list[Batch]) -> None:
        """After the rules, so that no pin waits for it."""
        self._recent.add(batches)
        for name, model in self._shadows.items():
            model.feed(batches, self._in_charge.get(name))
            if model.problem:
                self._drop_failed()

    def lose(self, channels: Collection[str]) -> None:
        self._recent.forget(lambda channel: channel in channels)
        for model in self._models.values():
            model.detector.inputs.drop(channels)

    def with_results(self, channels: Collection[str]) -> list[str]:
        """These channels, and those of the models that they drive."""
        driven = list(channels)
        for detector in self.in_charge():
            if detector.inputs.channels[0].name in driven:
                driven += detector.layout.names
        return driven

    def in_charge(self) -> list["Detector"]:
        return [model.detector for model in self._in_charge.values()]

    def causes(self, name: str) -> list[str]:
        return self._in_charge[name].detector.causes() if name in self._in_charge else []

    def _keep(self, models: dict[Role, LiveModel]) -> None:
        self._models = models
        self._in_charge = {role.name: model for role, model in models.items() if not role.in_shadow}
        self._shadows = {role.name: model for role, model in models.items() if role.in_shadow}

    def _reuse_or_prime(self, detector: "Detector", spare: list[LiveModel]) -> LiveModel:
        for model in spare:
            if (model.detector.name, model.detector.fingerprint) == (detector.name, detector.fingerprint):
                spare.remove(model)
                return model
        model = LiveModel(detector)
        self._prime(model)
        return model

    def _prime(self, model: LiveModel) -> None:
        if model.primed_to is None or model.problem:
            return
        with self._lock:
            batches = self._recent.needed_by(model.detector, model.primed_to)
            model.primed_to = self._recent.serial
        model.feed(batches)

    def _drop_failed(self) -> None:
        failed = {role: model for role, model in self._models.items() if model.problem}
        self._keep({role: model for role, model in self._models.items() if role not in failed})
        for role, model in failed.items():
            has_successor = self.on_failure(Failure(role, model.detector.digest, model.problem))
            if not has_successor and not role.in_shadow:
                self._on_outage(role.name, model.problem)
