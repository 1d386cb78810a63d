"""The models at work in the pipeline: those in charge, their shadows, and what happens when one fails."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from time import thread_time_ns
from typing import TYPE_CHECKING, NamedTuple

from sixc_core.batch import Batch
from sixc_core.errors import SixcError
from sixc_device.models.crashes import signed
from sixc_device.models.recent import Recent
from sixc_device.models.trials import Record, Tally
from sixc_device.plan import Plan

if TYPE_CHECKING:
    from sixc_models.detector import Detector


class Failure(NamedTuple):
    name: str
    digest: str
    in_shadow: bool
    problem: str


class Seat:
    """One model. Whatever it raises ends here."""

    def __init__(self, detector: "Detector") -> None:
        self.detector = detector
        self.problem = ""
        self.tally: Tally | None = None
        self.record: Record | None = None
        """Kept only during its own trial or its shadow's."""
        self.primed_to: int | None = 0
        """The serial of the last batch that it has had; None once it is at work."""
        self._feed = signed(detector)

    def feed(self, batches: list[Batch]) -> list[Batch]:
        try:
            return [result for each in batches if (result := self._feed(each))]
        except Exception as error:  # noqa: BLE001 (sensors, rules and the other models have to go on)
            self.problem = f"it failed while running: {describe(error)}"
            return []

    def feed_on_record(self, batches: list[Batch], record: Record, incumbent: Record | None) -> list[Batch]:
        began = thread_time_ns()
        if results := self.feed(batches):
            cost_ns, decisions = thread_time_ns() - began, Batch.join(results)
            record.add(decisions, cost_ns)
            if self.tally:
                self.tally.count(record, decisions, incumbent)
        return results


class Seating(NamedTuple):
    """A plan's models, ready to take over."""

    plan: Plan
    active: dict[str, Seat]
    shadows: dict[str, Seat]


class Bench:
    """All but `prepare` is called with the pipeline's lock held."""

    def __init__(self, lock: AbstractContextManager[object], on_outage: Callable[[str, str], object]) -> None:
        """`on_outage` gets the name and the problem of a model whose channels have become unknown."""
        self.on_failure: Callable[[Failure], bool] = lambda _: False
        """Says whether another model is about to take its place."""
        self._lock = lock
        self._on_outage = on_outage
        self._active: dict[str, Seat] = {}
        self._shadows: dict[str, Seat] = {}
        self._recent = Recent()

    def prepare(self, plan: Plan) -> Seating:
        """A model that is here already keeps its state. The others are primed while readings go on."""
        with self._lock:
            spare = [*self._active.values(), *self._shadows.values()]
        active = {name: self._seat_for(detector, spare) for name, detector in plan.detectors.items()}
        shadows = {name: self._seat_for(detector, spare) for name, detector in plan.shadows.items()}
        return Seating(plan, active, shadows)

    def install(self, seating: Seating) -> None:
        newcomers = [seat for seat in seating.active.values() if seat not in self._active.values()]
        plan, self._active, self._shadows = seating
        for seats, tallies in ((self._active, plan.tallies), (self._shadows, plan.shadow_tallies)):
            for name, seat in seats.items():
                self._prime(seat)
                seat.primed_to, seat.tally = None, tallies.get(name)
        for seat in newcomers:
            seat.detector.take_over()
        self._recent.forget(lambda channel: channel not in plan.channels)
        self._recent.favour(
            {channel.name for each in self._seats() for channel in each.detector.inputs.channels}
        )
        self._review()
        for name, problem in plan.outages.items():
            self._on_outage(name, problem)

    def decide(self, batches: list[Batch]) -> None:
        """Appends the results of the models in charge."""
        for seat in self._active.values():
            batches += seat.feed_on_record(batches, seat.record, None) if seat.record else seat.feed(batches)
            if seat.problem or (seat.tally and not seat.tally.open):
                self._review()

    def follow(self, batches: list[Batch]) -> None:
        """The part that no pin has to wait for."""
        self._recent.add(batches)
        for name, seat in self._shadows.items():
            if seat.record:
                incumbent = self._active.get(name)
                seat.feed_on_record(batches, seat.record, incumbent.record if incumbent else None)
            else:
                seat.feed(batches)
            if seat.problem or (seat.tally and not seat.tally.open):
                self._review()

    def lose(self, channels: Collection[str]) -> None:
        self._recent.forget(channels.__contains__)
        for seat in self._seats():
            seat.detector.inputs.drop(channels)

    def with_results(self, channels: Collection[str]) -> list[str]:
        """These channels, and those of the models that they drive."""
        driven = list(channels)
        for seat in self._active.values():
            if seat.detector.inputs.channels[0].name in driven:
                driven += seat.detector.layout.names
        return driven

    def in_charge(self) -> list["Detector"]:
        return [seat.detector for seat in self._active.values()]

    def causes(self, name: str) -> list[str]:
        return self._active[name].detector.causes() if name in self._active else []

    def _seats(self) -> list[Seat]:
        return [*self._active.values(), *self._shadows.values()]

    def _seat_for(self, detector: "Detector", spare: list[Seat]) -> Seat:
        for seat in spare:
            if (seat.detector.name, seat.detector.fingerprint) == (detector.name, detector.fingerprint):
                spare.remove(seat)
                return seat
        self._prime(seat := Seat(detector))
        return seat

    def _prime(self, seat: Seat) -> None:
        if seat.primed_to is None or seat.problem:
            return
        with self._lock:
            batches = self._recent.needed_by(seat.detector, seat.primed_to)
            seat.primed_to = self._recent.serial
        seat.feed(batches)

    def _review(self) -> None:
        """Put out the models that have failed, and stop timing those whose trial is over."""
        failed = [(each, each in self._shadows.values()) for each in self._seats() if each.problem]
        self._active = {name: seat for name, seat in self._active.items() if not seat.problem}
        self._shadows = {name: seat for name, seat in self._shadows.items() if not seat.problem}
        for seat in self._seats():
            seat.tally = seat.tally if seat.tally and seat.tally.open else None
            shadow = self._shadows.get(seat.detector.name)
            watched = seat.tally or (shadow and shadow.tally and shadow.tally.open)
            seat.record = (seat.record or Record(seat.detector)) if watched else None
        for seat, in_shadow in failed:
            name = seat.detector.name
            if (
                not self.on_failure(Failure(name, seat.detector.digest, in_shadow, seat.problem))
                and not in_shadow
            ):
                self._on_outage(name, seat.problem)


def describe(error: Exception) -> str:
    return str(error) if isinstance(error, SixcError) else f"{type(error).__name__}: {error}"
