"""Hands readings to the models, in charge and in shadow, and says what happens when one fails."""

from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from sixc_core.data.batch import Batch
from sixc_core.data.names import owner_of
from sixc_device.config.plan import Plan, Role
from sixc_device.inference.recent import Recent
from sixc_device.inference.trials import TrialCounter

if TYPE_CHECKING:
    from sixc_models.runtime.detector import Detector
    from sixc_models.runtime.host import Host, Outcome

# The share of its backlog limit at which a model asks the sensors that can wait to do so.
_CONGESTED = 0.25
# The share from which a late decision is the model's own fault.
_BEHIND = 0.02


class Swap(NamedTuple):
    """A plan's models, ready to take over."""

    plan: Plan
    hosts: dict[Role, "Host"]
    trials: Mapping[Role, TrialCounter] = {}
    on_failure: Callable[[Role, "Host"], bool] = lambda _role, _host: False
    """Says whether another model is about to take the place of this one."""


class Runner:
    """It is called within a step of the pipeline, except where a method says that it waits or prepares."""

    def __init__(
        self,
        step: Callable[[], AbstractContextManager[object]],
        on_outcome: Callable[["Outcome"], object],
        on_outage: Callable[[str, str], object],
    ) -> None:
        """`on_outage` gets the name and the problem of a model whose channels have become unknown."""
        self._step = step
        self._on_outcome = on_outcome
        self._on_outage = on_outage
        self._recent = Recent()
        self._candidates: dict[Host, int] = {}
        """Those that are not at work yet, each with the serial of the last batch that it has had."""
        self._hosts: dict[Role, Host] = {}
        self._keep({})

    @property
    def congested(self) -> bool:
        return any(host.backlog > _CONGESTED for host in self._hosts.values())

    @property
    def problems(self) -> dict[str, str]:
        """Of the models in charge that still give results."""
        return {name: problem for name, host in self._in_charge.items() if (problem := host.lag_problem)}

    def prepare(self, plan: Plan) -> dict[Role, "Host"]:
        """A model that is here already keeps its state. The others are primed while readings go on."""
        spare = [*self._hosts.values(), *self._candidates]
        return {
            role: self._reuse_or_start(each, spare, plan) for role, each in plan.detectors_by_role.items()
        }

    def drop_candidates(self, but: Collection[str]) -> None:
        """Those that were prepared and never installed, unless they have one of these digests."""
        for host in [each for each in self._candidates if each.detector.digest not in but]:
            host.stop()
            del self._candidates[host]

    def install(self, swap: Swap, drift_states: dict[str, bytes]) -> None:
        for role, host in swap.hosts.items():
            if host in self._candidates:
                host.prime(self._recent.needed_by(host.detector, self._candidates.pop(host)))
            host.watch_drift(None if role.in_shadow else drift_states.get(role.name, b""))
            if not role.in_shadow and host is not self._hosts.get(role):
                host.submit(host.detector.take_over)
        self._swap = swap
        self._keep(swap.hosts)
        self._recent.forget(lambda channel: channel not in swap.plan.channels)
        self._recent.favour(
            {channel.name for each in swap.hosts.values() for channel in each.detector.inputs.channels}
        )
        self._drop_failed()
        for name in drift_states.keys() - self._in_charge.keys():
            del drift_states[name]
        for name, problem in swap.plan.outages.items():
            self._on_outage(name, problem)

    def deciding_on(self, batches: list[Batch]) -> list[str]:
        """The channels for which these readings may be about to give results."""
        detectors = [host.detector for host in self._in_charge.values()]
        driven = (d for d in detectors if any(0 in d.inputs.lines_in(batch.layout) for batch in batches))
        return [name for detector in driven for name in detector.layout.names]

    def offer(self, batches: list[Batch], *, may_skip: bool) -> None:
        """Live readings. Each model in charge comes back to `on_outcome` when it has decided."""
        self._recent.add(batches)
        for role, host in self._hosts.items():
            if read := host.reads(batches):
                if may_skip and host.catch_up() and not role.in_shadow:
                    self._on_outage(role.name, host.lag_problem)
                self._feed(role, read, partial(self._deliver, host))

    def wait_for_outcomes(self, batches: list[Batch], conclude: Callable[[list["Outcome"]], object]) -> None:
        """A recording waits for each model in turn, so that it gives the same answers at any speed.

        `conclude` runs in a step, with the outcomes of whichever models are in charge by then.
        """
        done: dict[Host, Outcome | None] = {}
        while True:
            with self._step():
                outcomes = [each for host in self._in_charge.values() if (each := done.get(host))]
                seen = batches + [result for each in outcomes for result in each.results]
                owing = (each for each in self._hosts.items() if each[1] not in done and each[1].reads(seen))
                if not (turn := next(owing, None)):
                    self._recent.add(seen)
                    conclude(outcomes)
                    return
                role, host = turn
                outcome = self._feed(role, host.reads(seen))
            done[host] = outcome.result()

    def wait(self) -> None:
        """Until the models have decided on all that they have been given."""
        for host in list(self._hosts.values()):
            host.wait()

    def close(self) -> None:
        """It waits a little for the decisions that are under way."""
        with self._step():
            hosts = [*self._hosts.values(), *self._candidates]
            self._keep({})
        for host in hosts:
            host.close()

    def lose(self, channels: Collection[str]) -> None:
        self._recent.forget(lambda channel: channel in channels)
        for host in self._hosts.values():
            host.lose(channels)

    def with_results(self, channels: Collection[str]) -> list[str]:
        """These channels, and those of the models that they drive."""
        driven = list(channels)
        for host in self._in_charge.values():
            if host.detector.inputs.channels[0].name in driven:
                driven += host.detector.layout.names
        return driven

    def starved_by(self, name: str, faulty: Collection[str]) -> str | None:
        """The sensor or model for want of whose readings this one gives no decision."""
        if not (host := self._in_charge.get(name)) or name in faulty or host.backlog > _BEHIND:
            return None
        inputs: Sequence[str] = [owner_of(channel.name) for channel in host.detector.inputs.channels]
        return next((each for each in inputs if each in faulty), owner_of(host.detector.lacking.name))

    def causes(self, name: str) -> list[str]:
        return self._in_charge[name].detector.causes() if name in self._in_charge else []

    def _keep(self, hosts: dict[Role, "Host"]) -> None:
        for host in self._hosts.values():
            if host not in hosts.values():
                host.stop()
        self._hosts = hosts
        self._in_charge = {role.name: host for role, host in hosts.items() if not role.in_shadow}

    def _feed(
        self, role: Role, batches: list[Batch], then: Callable[["Outcome"], object] | None = None
    ) -> "Future[Outcome | None]":
        trial = self._swap.trials.get(role)
        observer = trial if trial and not trial.finished else None
        incumbent = self._in_charge.get(role.name) if role.in_shadow else None
        return self._hosts[role].feed(batches, then, observer, incumbent)

    def _deliver(self, host: "Host", outcome: "Outcome") -> None:
        with self._step():
            if self._in_charge.get(outcome.detector.name) is host:
                self._on_outcome(outcome)
                self.offer(outcome.results, may_skip=True)

    def _reuse_or_start(self, detector: "Detector", spare: list["Host"], plan: Plan) -> "Host":
        from sixc_models.runtime.host import Host  # a device without models does without the interpreter

        for host in spare:
            if (host.detector.name, host.detector.fingerprint) == (detector.name, detector.fingerprint):
                spare.remove(host)
                return host
        host = Host(detector, self._hear_failure, timed=detector in plan.unexamined)
        with self._step():
            host.prime(self._recent.needed_by(detector, 0))
            self._candidates[host] = self._recent.serial
        return host

    def _hear_failure(self) -> None:
        with self._step():
            self._drop_failed()

    def _drop_failed(self) -> None:
        failed = {role: host for role, host in self._hosts.items() if host.problem}
        self._keep({role: host for role, host in self._hosts.items() if role not in failed})
        for role, host in failed.items():
            if not self._swap.on_failure(role, host) and not role.in_shadow:
                self._on_outage(role.name, host.problem)
