"""The device's forwarder: packs what waits in the send buffer, and takes orders from the cloud."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from sixc_core.blobs.fetcher import Fetcher
from sixc_core.blobs.store import BlobStore
from sixc_core.data.batch import Batch, Channel
from sixc_core.data.durations import MILLISECOND, SECOND
from sixc_core.data.events import Alert, CommandResult
from sixc_core.data.names import owner_of
from sixc_core.errors import ConfigError
from sixc_core.forwarding.forwarder import Forwarder
from sixc_core.forwarding.link import Link
from sixc_core.forwarding.outbox import Outbox
from sixc_core.forwarding.packer import Packer
from sixc_core.forwarding.sender import Sender
from sixc_core.protocol import wire
from sixc_core.protocol.deployment import ModelState
from sixc_core.protocol.open_alerts import list_open
from sixc_core.protocol.parcel import Lane
from sixc_core.protocol.recall import Checkpoint
from sixc_device.processing.pipeline import Pipeline
from sixc_device.uplink import vitals

log = logging.getLogger(__name__)

# With the commit itself, this keeps the loss from a power cut under `flush` + 1 s.
_SAVE_AFTER_NS = 500 * MILLISECOND
_VITALS_EVERY_NS = 60 * SECOND
# A gateway ignores a health report beyond 64 KiB.
_MAX_LISTED_BYTES = 32 * 1024
_COMMANDS_NOTE = "commands"
_CHECKPOINT_NOTE = "checkpoint"
_COMMANDS_REMEMBERED = 256


class DeviceForwarder(Forwarder):
    def __init__(
        self,
        outbox: Outbox,
        link: Link,
        pipeline: Pipeline,
        blobs: BlobStore,
        follow: Callable[[wire.Desired], object],
    ) -> None:
        fetcher = Fetcher(blobs, "the device", patience_ns=5 * SECOND)
        super().__init__(
            outbox, Sender(outbox), fetcher, link, heartbeat_ns=10 * SECOND, stall_ns=15 * SECOND
        )
        self.flush_ns = SECOND
        self.config = wire.Applied()
        self.drained = threading.Event()
        """Set once the run has ended and the gateway has confirmed everything."""
        self.parted = threading.Event()
        """Set once the gateway has heard that, too."""
        self._models: dict[str, ModelState] = {}
        self._model_orders = 0
        self._pipeline = pipeline
        self._follow = follow
        self._buffer = pipeline.buffer
        self._packer = Packer(outbox)
        self._ended = False
        self._flushed = -(2**62)
        self._retry_save = self.clock.ticks()
        self._vitals_due = self.clock.ticks() + _VITALS_EVERY_NS
        self._obeyed = outbox.recall(_COMMANDS_NOTE, dict[int, int], {})
        """The commands that were heard last, with their expiry. No clock decides when one is forgotten."""
        self._clock_steps = self.clock.steps
        self._states: dict[tuple[str, ...], Batch] = {}
        """The last row of each output and input that reports only on change."""
        self._checkpoint = outbox.recall(_CHECKPOINT_NOTE, Checkpoint, Checkpoint())

    def end_run(self) -> None:
        self.post(self._end_run)

    def show_models(self, states: dict[str, ModelState], orders_mark: int) -> None:
        with self._buffer.lock:
            changed = (states, orders_mark) != (self._models, self._model_orders)
            self._models, self._model_orders = states, orders_mark
        if changed:
            self.report_soon()

    def health(self) -> wire.Health:
        health = super().health()
        with self._buffer.lock:
            return replace(
                health,
                faults=health.faults | self._pipeline.faults,
                undervoltage=vitals.undervoltage(),
                controls=self._pipeline.controls(),
                latched=self._pipeline.latched(),
                sensors=self._pipeline.sensors(),
                channels=_listable(self._pipeline.channel_names(), _MAX_LISTED_BYTES),
                lost=_listable(self._pipeline.lost_channels(), _MAX_LISTED_BYTES // 4) or (),
                flush_ns=self.flush_ns,
                config=self.config,
                models=self._models,
                model_orders=self._model_orders,
                firing=list_open(("", *each) for each in self._pipeline.state.incidents.items()),
            )

    def _work(self, now: int) -> int | None:
        if self._buffer.health_is_new:
            self._buffer.health_is_new = False
            self._hasten_hello()
        if self._ended:
            self._part()
        elif self._clock_steps != self.clock.steps:
            self._repeat_states()
        elif self._buffer.urgent or now >= self._vitals_due:
            self._pack(now)
        elif now >= self._pack_due():
            self._flushed = now
            self._pack(now)
        self._buffer.congested = self.outbox.size_bytes() > self.outbox.limit_bytes // 2
        next_pack = now + SECOND if self._ended else self._pack_due()
        if (unsaved := self.outbox.unsaved_since()) is None:
            return next_pack
        save_at = max(unsaved + _SAVE_AFTER_NS, self._retry_save)
        if now >= save_at and not self.save():
            self._retry_save = now + SECOND
        return min(next_pack, save_at)

    def _part(self) -> None:
        """The last hello says that the queue is empty, or the cloud would await what is missing for ever."""
        if not self.drained.is_set():
            if self.outbox.queue() == wire.Queue():
                self.drained.set()
                self._hasten_hello()
        elif self.health_is_known:
            self.parted.set()

    def _pack_due(self) -> int:
        """A little early, so that the readings of a sensor whose period is `flush` leave at once."""
        if not self._buffer.loaded:
            return self._vitals_due
        return min(self._flushed + self.flush_ns - self.flush_ns // 50, self._vitals_due)

    def _pack(self, now: int) -> None:
        if now >= self._vitals_due:
            self._vitals_due = now + _VITALS_EVERY_NS
            self._buffer.add(vitals.measure(now, self.outbox.queue(self._backlog_age_ns()), _VITALS_EVERY_NS))
        contents = self._buffer.empty()
        for recorded, events in sorted(contents.events.items()):  # live ones first, for the run's start
            self._packer.pack_events(events, recorded=recorded)
            if any(isinstance(event, Alert) for event in events):
                self._hasten_hello()  # the health that lists the open alerts must not lag behind them
        for (_, lane, recorded), batches in contents.batches.items():
            self._packer.pack(Batch.join(batches), lane, recorded=recorded)
            if not recorded and all(map(_is_state, (last := batches[-1]).layout.channels)):
                self._states[last.layout.names] = last[len(last) - 1 :]
        for key, content in contents.notes.items():
            self.outbox.note(key, msgspec.Raw(content))
        if contents.notes:
            self.save()

    def _repeat_states(self) -> None:
        """After a step of the clock, since the time that they had may be wrong for days to come."""
        self._clock_steps, now = self.clock.steps, self.clock.ticks()
        self._pack(now)
        health = self.health()
        working = {*health.sensors, *(each.name for each in health.controls)} - health.faults.keys()
        for names, row in self._states.items():
            if owner_of(names[0]) in working:
                self._packer.pack(Batch.row(row.layout, now, row.values[:, 0].tolist()), Lane.LIVE)

    def _end_run(self) -> None:
        self._pack(self.clock.ticks())
        self._packer.end_run()
        self._ended = True

    def _hello(self, health: wire.Health, first: bool) -> wire.Hello:
        checkpoint = self._checkpoint if self._checkpoint.number else None
        return replace(super()._hello(health, first), checkpoint=checkpoint)

    def _obey(self, order: wire.Roster | wire.Desired | wire.Command) -> None:
        if isinstance(order, wire.Desired):
            if order.checkpoint and order.checkpoint != self._checkpoint:
                self._checkpoint = order.checkpoint
                self.outbox.note(_CHECKPOINT_NOTE, order.checkpoint)
                self.save()
            self._follow(order)
        elif isinstance(order, wire.Command) and order.rule:
            with suppress(ConfigError):  # the gateway checks it against our health, and reports the fault
                if not self._ended:
                    self._pipeline.execute(order)
        elif isinstance(order, wire.Command) and order.id in self._obeyed:
            self._obeyed[order.id] = self._obeyed.pop(order.id)  # one that is still repeated stays known
        elif isinstance(order, wire.Command) and not self._ended:
            self._buffer.add_event(self._run_command(order))

    def _run_command(self, command: wire.Command) -> CommandResult:
        now, deadline = self.clock.ticks(), self._deadline_of(command)
        self._obeyed = dict([*self._obeyed.items(), (command.id, command.expires)][-_COMMANDS_REMEMBERED:])
        if deadline is None:
            return CommandResult(now, command.id, "refused", "the device does not know the time yet")
        if now > deadline:
            return CommandResult(now, command.id, "expired")
        # On disk first, so that a crash cannot make it run twice.
        self.outbox.note(_COMMANDS_NOTE, self._obeyed)
        self.save()
        try:
            self._pipeline.execute(command)
        except ConfigError as error:
            return CommandResult(now, command.id, "refused", str(error)[:2000])
        log.info("command: %s %s", command.action, command.target)
        return CommandResult(now, command.id, "done")


def _is_state(channel: Channel) -> bool:
    return not channel.period_ns and channel.kind in ("state", "output")


def _listable(channels: tuple[str, ...], max_bytes: int) -> tuple[str, ...] | None:
    """There are none until the config has been applied."""
    return channels if 0 < sum(map(len, channels)) <= max_bytes else None
