"""Reports on the inputs of the gateway's models. No health lists those, so it also says when one is gone."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from sixc_core.data.events import InputReport
from sixc_core.forwarding.outbox import Outbox
from sixc_gateway.devices.local_writer import LocalWriter
from sixc_gateway.settings import SiteModelSettings

if TYPE_CHECKING:
    from sixc_models.runtime.host import Outcome

_NOTE = "drift"


class _Watched(NamedTuple):
    device: str
    key: str
    state: bytes


class DriftReporter:
    def __init__(self, models: Mapping[str, SiteModelSettings], outbox: Outbox, writer: LocalWriter) -> None:
        self._models = models
        self._outbox = outbox
        self._writer = writer
        self._watched = outbox.recall(_NOTE, dict[str, _Watched], {})
        for name, before in list(self._watched.items()):
            if name not in models or models[name].device != before.device:
                writer.write_events(before.key, [InputReport(outbox.clock.ticks(), name, b"")])
                del self._watched[name]
                outbox.note(_NOTE, self._watched)

    def state_of(self, name: str) -> bytes:
        return self._watched[name].state if name in self._watched else b""

    def report(self, key: str, outcome: "Outcome") -> None:
        if outcome.drift_state:
            name = outcome.detector.name
            self._writer.write_events(key, [replace(each, at_gateway=True) for each in outcome.reports])
            self._watched[name] = _Watched(self._models[name].device, key, outcome.drift_state)
            self._outbox.note(_NOTE, self._watched)
