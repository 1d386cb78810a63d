"""Models for devices that cannot run their own. Their results are channels of the device, like any other."""

import numpy as np

from sixc_core.batch import Batch, Channel, Layout
from sixc_core.errors import ConfigError, DataError
from sixc_core.instants import EARLIEST, is_future
from sixc_gateway.relay import Relay
from sixc_gateway.scribe import Scribe
from sixc_gateway.settings import SiteModelSettings
from sixc_gateway.site_drift import SiteLookout
from sixc_gateway.steward import PATIENCE_NS
from sixc_models import Model
from sixc_models.detector import Detector
from sixc_models.matching import configured_sources


class SiteModel:
    def __init__(
        self, name: str, settings: SiteModelSettings, relay: Relay, scribe: Scribe, lookout: SiteLookout
    ) -> None:
        self._name = name
        self._settings = settings
        self._relay = relay
        self._scribe = scribe
        self._lookout = lookout
        self._channels: dict[str, Channel] = {}
        self._met: set[int] = set()
        self._detector: Detector | None = None
        self._problem = f"no device {settings.device!r} has reported"
        self._complain_from = relay.clock.ticks() + PATIENCE_NS
        self._front: dict[int, int] = {}
        """The time of each layout's last row. One that is sent again must not be scored again."""

    def reads(self, device: str, layout: Layout) -> bool:
        if self._relay.directory.names.get(device) != self._settings.device:
            return False
        if layout.id not in self._met:
            self._met.add(layout.id)
            self._channels |= {channel.name: channel for channel in layout.channels}
            self._connect()
        return bool(self._detector and self._detector.inputs.lines_in(layout))

    def feed(self, device: str, batch: Batch) -> None:
        assert self._detector
        # In ticks, which do not jump when the gateway learns the time.
        batch = Batch(batch.layout, batch.times - np.int64(self._relay.clock.anchor.offset), batch.values)
        if is_future(front := self._front.get(batch.layout.id, EARLIEST), self._relay.clock.ticks()):
            front = EARLIEST  # a wrong clock has put it there
        if not (batch := batch[batch.times > front]):
            return
        self._front[batch.layout.id] = int(batch.times[-1])
        monitor = self._detector.watch(self._lookout.memory_of(self._name))
        if results := self._detector.feed(batch):
            self._scribe.write(device, results)
        self._lookout.look(self._name, device, monitor)

    def tick(self, now: int) -> None:
        self._relay.show_fault(f"model {self._name}", self._problem if now >= self._complain_from else "")

    def _connect(self) -> None:
        """The device's channels become known one message at a time."""
        inputs = self._detector.inputs.channels if self._detector else []
        if inputs and all(self._channels[each.name] == each for each in inputs):
            return
        try:
            model = Model.load(self._settings.file)
            sources = configured_sources(model, self._settings, self._channels)
            self._detector, self._problem = (
                Detector(self._name, model, sources, self._channels, paced=True),
                "",
            )
        except (ConfigError, DataError) as error:
            self._detector, self._problem = None, str(error)
