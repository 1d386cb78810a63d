"""The thread that owns an outbox and empties it over a link. Device and gateway each extend it."""

import logging
import queue
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial

from sixc_core.blobs.fetcher import Fetcher
from sixc_core.data.durations import SECOND
from sixc_core.errors import DamagedError, NewerFormatError, StorageError
from sixc_core.forwarding.link import Link
from sixc_core.forwarding.outbox import Outbox
from sixc_core.forwarding.sender import Sender
from sixc_core.protocol import wire
from sixc_core.protocol.parcel import Lane
from sixc_core.runtime.folders import disk_problem
from sixc_core.version import VERSION

log = logging.getLogger(__name__)

_JOBS_PER_TURN = 256


class Forwarder(ABC):
    """Other threads reach it through `post` alone, so nothing here needs a lock."""

    def __init__(
        self,
        outbox: Outbox,
        sender: Sender,
        fetcher: Fetcher,
        link: Link,
        *,
        heartbeat_ns: int,
        stall_ns: int,
    ) -> None:
        self.outbox = outbox
        self.clock = outbox.clock
        self.sender = sender
        self.fetcher = fetcher
        self.link = link
        self.disk_fault = ""
        self.release = wire.Applied()
        self._heartbeat_ns = heartbeat_ns
        self._stall_ns = stall_ns
        self._started = self.clock.ticks()
        self._jobs: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._running = True
        self._connected = False
        self._welcomed = False
        self._unanswered_since: int | None = None
        self._hello_due = 0
        self._told_reasons: dict[str, str] = {}
        self._last_save = 0

    @property
    def welcomed(self) -> bool:
        """Whether the next tier has answered on this connection."""
        return self._welcomed

    @property
    def health_is_known(self) -> bool:
        """Whether the next tier has answered every hello, and none has been hastened since."""
        return bool(self._hello_due) and self._unanswered_since is None

    def post(self, job: Callable[[], object]) -> None:
        self._jobs.put(job)

    def stop(self) -> None:
        self.post(self._halt)

    def report_soon(self) -> None:
        """Send the health now instead of with the next heartbeat."""
        self.post(self._hasten_hello)

    def link_up(self) -> None:
        self.post(partial(self._set_connected, True))

    def link_down(self) -> None:
        self.post(partial(self._set_connected, False))

    def link_message(self, topic: str, payload: bytes) -> None:
        self.post(partial(self._receive, payload))

    def run(self) -> None:
        self.save()
        while self._running:
            try:
                self._wait(self.turn())
            except StorageError as error:
                self._disk_failed(error)
                self.link.drop()  # the sender has lost its place; a new connection starts over
                self._set_connected(False)
        self.save()

    def run_posted(self) -> None:
        for _ in range(min(self._jobs.qsize(), _JOBS_PER_TURN)):
            self._jobs.get()()

    def turn(self) -> int:
        """Do what is due, and give the tick at which there is more."""
        now = self.clock.ticks()
        due = [self._work(now), now + self._heartbeat_ns]
        if self._connected:
            due.append(self._converse(now))
        # After a disk's fault, nothing else may come to show that it has recovered.
        if self.outbox.has_deletions or self.disk_fault:
            if now - self._last_save >= SECOND:
                self.save()
            due.append(self._last_save + SECOND)
        return min(tick for tick in due if tick is not None)

    def save(self) -> bool:
        """A failing disk must not stop delivery: parcels then wait in memory."""
        self._last_save = self.clock.ticks()
        try:
            self.outbox.save()
        except StorageError as error:
            self._disk_failed(error)
            return False
        self.disk_fault = ""
        return True

    def health(self) -> wire.Health:
        wrong_clock = self.clock.problem(self.link.peer)
        return wire.Health(
            run=self.outbox.run,
            version=VERSION,
            started=self._started + self.clock.anchor.offset,
            clock_exact=self.clock.exact and not self.clock.doubtful,
            queue=self.outbox.queue(older_than_ns=self._backlog_age_ns()),
            faults=self._delivery_faults() | ({"clock": wrong_clock} if wrong_clock else {}),
            release=self.release,
            withheld=tuple(sorted(self.sender.set_aside.reasons)),
        )

    @abstractmethod
    def _work(self, now: int) -> int | None:
        """The tier's own part of a turn: fill the outbox and decide when to save it."""

    @abstractmethod
    def _obey(self, order: wire.Roster | wire.Desired | wire.Command) -> None: ...

    def _adopt(self, order: wire.GatewayOrder) -> None:
        log.warning("%s has sent an order that is meant for a gateway", self.link.peer)

    def _pass_on(self, message: wire.Unknown) -> None:
        log.debug("%s has sent a message of kind %d, which a newer sixc knows", self.link.peer, message.kind)

    def _delivery_faults(self) -> dict[str, str]:
        faults, outbox = {}, self.outbox
        # On a healthy link nothing is written, so the disk has to be asked.
        if problem := disk_problem(outbox.folder) or self.disk_fault:
            faults["outbox"] = problem
        elif outbox.size_bytes() > outbox.limit_bytes * 0.9:
            faults["outbox"] = "it is nearly at its `outbox_limit`, beyond which the oldest readings are lost"
        elif copy := outbox.damaged_copy:
            faults["outbox"] = f"it was damaged and its readings are lost; to end this, delete {copy}"
        if self.sender.set_aside.reasons and not self.sender.is_redelivering:
            faults[wire.SET_ASIDE_FAULT] = self.sender.set_aside.problem(self.link.peer, self._device_names())
        return faults

    def _device_names(self) -> Mapping[str, str]:
        """By key."""
        return {}

    def _hello(self, health: wire.Health, first: bool) -> wire.Hello:
        return wire.Hello(self.clock.ticks(), self.clock.anchor, health)

    def _backlog_age_ns(self) -> int:
        # On a new connection everything counts, as all of it will follow the live readings.
        return self.sender.flush_ns + 3 * SECOND if self._welcomed else 0

    def _converse(self, now: int) -> int | None:
        waits = [tick for tick in (self._unanswered_since, self.sender.waiting_since()) if tick is not None]
        if waits and now - min(waits) > self._stall_ns:
            log.warning("%s has stopped answering; connecting again", self.link.peer)
            self._set_connected(False)
            self.link.drop()
            return None
        if now >= self._hello_due:
            self._say_hello(now)
        while self._welcomed and (frame := self.sender.next_frame()):
            self.link.send(wire.encode(frame))
        if self.sender.set_aside.reasons != self._told_reasons:
            self._hasten_hello()
        sending = (self.sender.live_due(), self.sender.round_due()) if self._welcomed else ()
        due = (self._hello_due, *sending, self._fetch(now), now + self._stall_ns // 4)
        return min(tick for tick in due if tick is not None)

    def _fetch(self, now: int) -> int | None:
        """Files count as bulk, which a spent budget holds back."""
        if not (self.fetcher.wanted and self._welcomed and self.sender.last_lane is Lane.BULK):
            return None
        if request := self.fetcher.next_request(now):
            self.link.send(wire.encode(request))
        return self.fetcher.due()

    def _say_hello(self, now: int) -> None:
        self.clock.refresh()
        health, first = self.health(), not self._welcomed
        self.link.send(wire.encode(self._hello(health, first)))
        self._unanswered_since = self._unanswered_since or now
        if (reasons := self.sender.set_aside.reasons) and reasons != self._told_reasons:
            log.warning("%s", self.sender.set_aside.problem(self.link.peer, self._device_names()))
        self._told_reasons = reasons
        # The receiver may have missed the first hello, and people watch a backlog shrink.
        shrinking = health.queue.size_bytes and self.sender.last_lane is Lane.BULK
        hurry = first or shrinking or not self.clock.exact
        self._hello_due = now + (min(2 * SECOND, self._heartbeat_ns) if hurry else self._heartbeat_ns)

    def _receive(self, payload: bytes) -> None:
        try:
            message = wire.read_downward(payload)
        except (DamagedError, NewerFormatError) as error:
            log.warning("from %s: %s", self.link.peer, error)
            return
        if isinstance(message, wire.Ack):
            self.sender.acknowledge(message)
        elif isinstance(message, wire.Welcome):
            self._welcome(message)
        elif isinstance(message, wire.Piece):
            self.fetcher.take(message, self.clock.ticks())
        elif isinstance(message, wire.Unknown):
            self._pass_on(message)
        elif isinstance(message, wire.GatewayOrder):
            self._adopt(message)
        else:
            self._obey(message)

    def _welcome(self, welcome: wire.Welcome) -> None:
        if (
            self._unanswered_since is None
            or not self._unanswered_since <= welcome.asked <= self.clock.ticks()
        ):
            return  # it answers another connection's hello
        before = self._clock_state()
        exact = welcome.exact and not (welcome.provisional and self.clock.exact)
        self.clock.learn(welcome.asked, welcome.utc, exact, welcome.synchronised)
        self._unanswered_since = None
        if self._clock_state() != before:
            self.save()  # queued readings depend on this anchor
            self._hasten_hello()
        self._welcomed = True

    def _clock_state(self) -> object:
        return self.clock.exact, self.clock.steps, bool(self.clock.problem(self.link.peer))

    def _deadline_of(self, command: wire.Command) -> int | None:
        """In our ticks. None if it comes from an older release or for another boot, and we have no time."""
        if command.deadline and command.deadline.boot == self.clock.boot:
            return command.deadline.ticks
        return self.clock.ticks_at(command.expires) if self.clock.exact else None

    def _set_connected(self, connected: bool) -> None:
        self._connected, self._welcomed = connected, False
        self._unanswered_since, self._hello_due = None, 0
        self.sender.restart()
        self.fetcher.restart()

    def _wait(self, until: int) -> None:
        try:
            self._jobs.get(timeout=max(0, until - self.clock.ticks()) / SECOND)()
        except queue.Empty:
            return
        self.run_posted()

    def _disk_failed(self, error: StorageError) -> None:
        if self.disk_fault != str(error):
            log.error("%s", error)
        self.disk_fault = str(error)

    def _hasten_hello(self) -> None:
        self._hello_due = 0

    def _halt(self) -> None:
        self._running = False
