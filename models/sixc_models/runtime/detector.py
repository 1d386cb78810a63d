"""A model at work on a device or a gateway: which channels it reads, and the channels it gives."""

import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from hashlib import sha256
from statistics import median_low

import numpy as np
from msgspec.structs import replace

from sixc_core.data.batch import FAST_PERIOD_NS, Batch, Channel, Layout
from sixc_core.data.durations import SECOND, spell
from sixc_core.data.events import InputReport
from sixc_core.data.inputs import Inputs
from sixc_core.errors import ConfigError, DataError
from sixc_models.runtime.drift import Monitor
from sixc_models.runtime.model import Model
from sixc_models.runtime.selftest import pattern_rows
from sixc_models.runtime.stream import Stream

_LONGEST_DECISION_NS = 30 * SECOND
_SHORTEST_HANG_NS = 10 * SECOND
_TIMED_DECISIONS, _TIMED_S = 15, 2


class Detector:
    """The batches that hold its first input drive it. Other sensors' inputs count while they are fresh."""

    def __init__(
        self, name: str, model: Model, sources: Sequence[str], channels: Mapping[str, Channel], paced: bool
    ) -> None:
        """`sources` names a channel per input. `paced` ones come at their real rate: the model's."""
        self.name = name
        self.model = model
        self.paced = paced
        self.digest = sha256(model.content).hexdigest()
        self.inputs = Inputs([channels[source] for source in sources])
        self.fingerprint = (self.inputs.channels, self.digest, paced)
        lead = self.inputs.channels[0]
        if paced and lead.period_ns and not 0.5 < lead.period_ns / model.period_ns < 2:
            raise ConfigError(
                f"the model was trained on a reading every {spell(model.period_ns / SECOND)}, "
                f"but {lead.name} gives one every {spell(lead.period_ns / SECOND)}: "
                "change the sensor's rate, or train again"
            )
        slowdown = max(1.0, lead.period_ns / model.period_ns)
        self._max_gap_ns = lead.stale_after_ns if slowdown >= 2 else None
        self._monitor: Monitor | None = None
        self._breaks_at_gaps = paced and 0 < lead.period_ns <= FAST_PERIOD_NS
        windowing = model.metadata.windowing
        self.layout = Layout(
            tuple(_output(each, name, lead, slowdown, windowing.hop) for each in model.outputs)
        )
        self.memory_rows = model.window + (model.metadata.head.history + 1) * windowing.hop
        """How many rows a decision depends on."""
        self.warmup_ns = round((self.memory_rows - windowing.hop) * model.period_ns * slowdown)
        """The longest that its first decision can take, from the first reading on."""
        self.allowed_ns = windowing.hop * (lead.period_ns if paced and lead.period_ns else model.period_ns)
        """From one decision to the next."""
        self.stands_ns = self.allowed_ns + (self._max_gap_ns or windowing.max_gap_ns)
        """How long a decision holds if no other follows."""
        self.hangs_after_ns = max(_SHORTEST_HANG_NS, min(self.allowed_ns, 2 * _LONGEST_DECISION_NS))

    @cached_property
    def _stream(self) -> Stream:
        return self.model.stream(self._max_gap_ns)

    def start(self) -> None:
        """Make its interpreter ahead of the first reading. One that only checks a config never needs it."""
        self._stream.restart()

    @property
    def progress(self) -> int:
        """It changes with each window, also in the middle of a long batch. Any thread may read it."""
        return self._stream.network.invocations

    @property
    def lacking(self) -> Channel:
        """The input to blame if decisions fail to come."""
        return self.inputs.channels[self._stream.lacking]

    def take_over(self) -> None:
        """Its hops are out of step with its predecessor's, which must not stretch the wait for a decision."""
        self._stream.hasten()

    def check_latency(self, latency_ns: int) -> None:
        """Half the time is left for sensors, rules and a successor in shadow."""
        takes = f"it is too slow for this device: a decision takes {spell(latency_ns / SECOND)}"
        if 2 * latency_ns > self.allowed_ns:
            raise ConfigError(f"{takes}, and one is due every {spell(self.allowed_ns / SECOND)}")
        if latency_ns > _LONGEST_DECISION_NS:
            raise ConfigError(f"{takes}, and {spell(_LONGEST_DECISION_NS / SECOND)} is the limit")

    def check_speed(self) -> int:
        """Time it in this thread, before the first reading. Gives a decision's nanoseconds."""
        latency_ns = time_decisions(self.model, self._stream)
        self._stream = self.model.stream(self._max_gap_ns)
        self.check_latency(latency_ns)
        return latency_ns

    def watch(self, drift_state: bytes | None) -> None:
        if drift_state is None:
            self._monitor = None
        elif not self._monitor:
            self._monitor = Monitor(
                self.name, self.model, self.inputs.channels, lambda: self._stream.saturation
            )
            self._monitor.restore(drift_state)

    def feed(self, batch: Batch) -> Batch | None:
        if not (lines := self.inputs.lines_in(batch.layout)):
            return None
        if len(lines) < len(self.inputs.channels) or len(batch) == 1:
            self.inputs.hold(batch, lines)
        if 0 not in lines:
            return None
        if self._breaks_at_gaps and len(batch) == 1 and np.isnan(batch.values).all():
            # Samples were lost here, and a window across the jump would look like a knock.
            self._stream.restart()
            return None
        times, results = self._stream.push(batch.times, values := self.inputs.gather(batch, lines))
        if self._monitor:
            self._monitor.offer(batch.times, values)
        return Batch(self.layout, times, results) if len(times) else None

    def drift_news(self) -> tuple[list[InputReport], bytes | None]:
        """The reports since the last call, and the monitor's state if that is worth saving."""
        monitor = self._monitor
        reports = monitor.collect() if monitor else []
        return reports, monitor.save() if monitor and (reports or monitor.unsaved) else None

    def causes(self) -> list[str]:
        """The channels behind the latest score, strongest first."""
        return [self.inputs.channels[self.model.inputs.index(name)].name for name in self._stream.causes()]


def time_decisions(model: Model, stream: Stream, *, strict: bool = False) -> int:
    """In nanoseconds of processor time, which a busy machine does not stretch. `strict` wants numbers too."""
    hop = model.metadata.windowing.hop
    rows = pattern_rows(model.metadata, model.window + _TIMED_DECISIONS * hop)
    times = np.arange(rows.shape[1]) * model.period_ns
    stream.push(times[: model.window], rows[:, : model.window])
    costs_ns, deadline = [], time.monotonic() + _TIMED_S
    for first in range(model.window, len(times), hop):
        began = time.thread_time_ns()
        _, results = stream.push(times[first : first + hop], rows[:, first : first + hop])
        costs_ns.append(time.thread_time_ns() - began)
        if strict and np.isnan(results).any():
            raise DataError("it gives no number for readings like those it was trained on")
        if time.monotonic() > deadline:
            break
    return median_low(costs_ns)


def _output(channel: Channel, model: str, lead: Channel, slowdown: float, hop: int) -> Channel:
    period_ns = round(channel.period_ns * slowdown)
    if channel.ahead_ns:
        channel = replace(channel, forecasts=lead.name, ahead_ns=round(channel.ahead_ns * slowdown))
    # The user's limit is for one reading. A decision also has to last through the others of its hop.
    stale_ns = lead.stale_ns + (hop - 1) * (lead.period_ns or period_ns // hop) if lead.stale_ns else 0
    return replace(channel.under(model), period_ns=period_ns, stale_ns=stale_ns, simulated=lead.simulated)
