"""Reports on the inputs of the gateway's models. No health lists those, so it also says when one is gone."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from sixc_core.data.events import InputReport
from sixc_core.forwarding.outbox import Outbox
from sixc_gateway.forwarding.local_writer import LocalWriter
from sixc_gateway.settings import SiteModelSettings

if TYPE_CHECKING:
    from sixc_models.runtime.detector import Outcome

_NOTE = "drift"


class _Watched(NamedTuple):
    device: str
    key: str
    memory: bytes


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

    def memory_of(self, name: str) -> bytes:
        return self._watched[name].memory if name in self._watched else b""

    def look(self, key: str, outcome: "Outcome") -> None:
        if outcome.drift_memory:
            self._writer.write_events(key, [replace(each, at_gateway=True) for each in outcome.reports])
            self._watched[outcome.name] = _Watched(
                self._models[outcome.name].device, key, outcome.drift_memory
            )
            self._outbox.note(_NOTE, self._watched)
