"""Models for devices that cannot run their own. Their results are channels of the device, like any other."""

from collections.abc import Callable
from functools import partial

import numpy as np

from sixc_core.data.batch import Batch, Channel, Layout
from sixc_core.data.durations import SECOND
from sixc_core.data.instants import EARLIEST, is_future
from sixc_core.errors import SixcError
from sixc_gateway.devices.directory import Directory
from sixc_gateway.devices.local_writer import LocalWriter
from sixc_gateway.faults import PATIENCE_NS, Faults
from sixc_gateway.inference.drift import DriftReporter
from sixc_gateway.settings import SiteModelSettings
from sixc_models import Model
from sixc_models.runtime.detector import Detector
from sixc_models.runtime.host import Host, Outcome, within_limit
from sixc_models.runtime.matching import configured_sources

_RETRY_NS = 60 * SECOND


class SiteModel:
    """It decides in a thread of its own, so that it holds up neither the forwarder nor any rule."""

    def __init__(
        self,
        name: str,
        settings: SiteModelSettings,
        directory: Directory,
        writer: LocalWriter,
        faults: Faults,
        post: Callable[[Callable[[], object]], object],
        drift: DriftReporter,
    ) -> None:
        self._name = name
        self._settings = settings
        self._directory = directory
        self._clock = writer.outbox.clock
        self._faults = faults
        self._post = post
        self._writer = writer
        self._drift = drift
        self._channels: dict[str, Channel] = {}
        self._met: set[int] = set()
        self._model = within_limit(lambda: Model.load(settings.file))
        self._host: Host | None = None
        self._retry_at: int | None = None
        self._problem = f"no device {settings.device!r} has reported"
        self._complain_from = self._clock.ticks() + PATIENCE_NS
        self._front: dict[int, int] = {}
        """The time of each layout's last row. One that is sent again must not be scored again."""

    def reads(self, device: str, layout: Layout) -> bool:
        if self._directory.names.get(device) != self._settings.device:
            return False
        if layout.id not in self._met:
            self._met.add(layout.id)
            self._channels |= {channel.name: channel for channel in layout.channels}
            self._connect()
        return bool(self._host and self._host.detector.inputs.lines_in(layout))

    def feed(self, device: str, batch: Batch) -> None:
        assert self._host
        # In ticks, which do not jump when the gateway learns the time.
        batch = Batch(batch.layout, batch.times - np.int64(self._clock.anchor.offset), batch.values)
        if is_future(front := self._front.get(batch.layout.id, EARLIEST), self._clock.ticks()):
            front = EARLIEST  # a wrong clock has put it there
        if not (batch := batch[batch.times > front]):
            return
        self._front[batch.layout.id] = int(batch.times[-1])
        self._host.catch_up()
        self._host.feed([batch], lambda outcome: self._post(partial(self._publish, device, outcome)))

    def tick(self, now: int) -> None:
        host = self._host
        if host and host.problem:
            self._problem, self._complain_from = host.problem, now
            self._retry_at = self._retry_at or now + _RETRY_NS
            if now >= self._retry_at and not host.hangs:  # each try would leave a thread behind
                self._start()
        problem = self._problem if now >= self._complain_from else ""
        self._faults.show(f"model {self._name}", problem or (host.lag_problem if host else ""))

    def wait(self) -> None:
        """Until it has decided on all that it has been fed."""
        if self._host:
            self._host.wait()

    def close(self) -> None:
        if self._host:
            self._host.close()

    def _publish(self, device: str, outcome: Outcome) -> None:
        if self._writer.closed:
            return
        for results in outcome.results:
            self._problem = ""
            self._writer.write(device, results)
        self._drift.report(device, outcome)

    def _connect(self) -> None:
        """The device's channels become known one message at a time."""
        inputs = self._host.detector.inputs.channels if self._host else []
        if not inputs or any(self._channels[each.name] != each for each in inputs):
            self._problem = ""
            self._start()

    def _start(self) -> None:
        if self._host:
            self._host.stop()
        self._host = self._retry_at = None
        try:
            sources = configured_sources(self._model, self._settings, self._channels)
            detector = Detector(self._name, self._model, sources, self._channels, paced=True)
            self._host = Host(detector, timed=True)
            self._host.watch_drift(self._drift.state_of(self._name))
        except SixcError as error:
            self._problem = str(error)
