"""Puts alerts in the send buffer, together with the state that keeps a restart from repeating them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from sixc_core.data.events import Alert, Severity
from sixc_core.rules.engine import LIVE
from sixc_core.rules.incidents import Incidents
from sixc_device.processing.rule_book import RuleBook
from sixc_device.processing.send_buffer import SendBuffer
from sixc_device.processing.state import STATE_NOTE, Latches, PipelineState


@dataclass
class Recorder:
    """The caller holds the pipeline's lock."""

    state: PipelineState
    incidents: Incidents
    rules: RuleBook
    buffer: SendBuffer
    store_latches: Callable[[Latches], object]

    def fire(
        self, name: str, time: int, timeline: str, severity: Severity, message: str, **details: Any
    ) -> None:
        self._send(self.incidents.fire(name, time, severity, message, **details), timeline)

    def resolve(self, name: str, time: int, timeline: str) -> None:
        self._send(self.incidents.resolve(name, time), timeline)

    def save(self) -> None:
        state = replace(self.state, active=self.rules.worth_remembering())
        self.buffer.note(STATE_NOTE, msgspec.msgpack.encode(state))

    def save_latches(self) -> None:
        if self.rules.revise_latches():
            self.store_latches(self.state.latches)
            self.buffer.health_changed()
            self.save()

    def _send(self, alert: Alert | None, timeline: str) -> None:
        if alert:
            self.buffer.add_event(replace(alert, by_agent=True), recorded=timeline != LIVE)
            self.save()
