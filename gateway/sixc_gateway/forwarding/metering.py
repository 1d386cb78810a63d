"""The metered link: what it has carried each day, and how much and how often it may carry more."""

import logging
import socket
import struct
import sys
import threading

from sixc_core.data.durations import DAY, SECOND
from sixc_core.data.sizes import spell_bytes
from sixc_core.forwarding.outbox import Outbox
from sixc_core.forwarding.sender import Sender
from sixc_core.protocol.parcel import Lane
from sixc_core.protocol.wire import Holding, LinkDay

log = logging.getLogger(__name__)

# Of Linux's struct tcp_info: bytes_received, segs_out, segs_in and bytes_sent, which includes resent ones.
_TCP_INFO = struct.Struct("=128xQII56xQ")
# IP, TCP and its timestamps.
_HEADER_BYTES = {socket.AF_INET: 52, socket.AF_INET6: 72}
_DAYS_NOTE = "link"
_DAYS_KEPT = 31
# The rest of the budget is kept for live readings.
_BULK_SHARE = 0.75
_WATCHED_FLUSH_NS = SECOND // 4
_LAST_LANE: dict[Holding, Lane] = {"": Lane.BULK, "bulk": Lane.LIVE, "live": Lane.URGENT}


class Meter:
    """Asks the kernel, which alone knows of handshakes, acknowledgements and resent packets."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None
        self._ended = (0, 0)

    def attach(self, connection: socket.socket) -> None:
        if sys.platform == "linux":
            # A copy, so that it can still be asked when the library has closed its own.
            self._socket = socket.fromfd(connection.fileno(), connection.family, connection.type)

    def detach(self) -> None:
        with self._lock:
            self._ended = self._read()
            if self._socket:
                self._socket.close()
            self._socket = None

    def totals(self) -> tuple[int, int]:
        """Bytes sent and received since the start."""
        with self._lock:
            return self._read()

    def _read(self) -> tuple[int, int]:
        if not self._socket:
            return self._ended
        info = self._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
        received, packets_out, packets_in, sent = _TCP_INFO.unpack(info)
        header = _HEADER_BYTES[self._socket.family]
        return self._ended[0] + sent + header * packets_out, self._ended[1] + received + header * packets_in


class DataBudget:
    def __init__(self, outbox: Outbox, sender: Sender, meter: Meter, budget_bytes: int) -> None:
        """A budget of 0 is none."""
        self.days = outbox.recall(_DAYS_NOTE, list[LinkDay], [])
        """In the order in which they were last current."""
        self.budget_bytes = budget_bytes
        self.holding: Holding = ""
        self.watched_until = 0
        """In ticks."""
        self._outbox = outbox
        self._sender = sender
        self._meter = meter
        self._counted = (0, 0)
        self._clock_steps = outbox.clock.steps
        self._carried_bytes = 0
        """Spent today under another date, before the clock stepped."""

    def apply(self) -> None:
        today, totals = self._today(), self._meter.totals()
        if totals != self._counted:
            today.sent += totals[0] - self._counted[0]
            today.received += totals[1] - self._counted[1]
            self._counted = totals
            self._outbox.note(_DAYS_NOTE, self.days)
        share = self._spent_bytes() / self.budget_bytes if self.budget_bytes else 0
        holding: Holding = "live" if share >= 1 else "bulk" if share >= _BULK_SHARE else ""
        if self.holding != holding:
            self.holding = holding
            log.warning("%s", self.problem or "the link's daily budget is fresh: the backlog follows")
        flush_ns = self._sender.flush_ns
        hurried = self._outbox.clock.ticks() < self.watched_until and not holding
        self._sender.pace(min(flush_ns, _WATCHED_FLUSH_NS) if hurried else flush_ns, _LAST_LANE[holding])

    @property
    def saves_bytes(self) -> bool:
        """A link with no budget that sends each reading at once is not metered."""
        return bool(self.budget_bytes or self._sender.flush_ns)

    @property
    def problem(self) -> str:
        if not self.holding:
            return ""
        state, held = (
            ("spent", "readings wait") if self.holding == "live" else ("nearly spent", "a backlog waits")
        )
        budget = spell_bytes(self.budget_bytes)
        return (
            f"the daily budget of {budget} is {state}: {held} at the site until 00:00 UTC; alerts still pass"
        )

    def _spent_bytes(self) -> int:
        return sum(day.sent + day.received for day in self.days[-1:]) + self._carried_bytes

    def _today(self) -> LinkDay:
        """Midnight renews the budget. A step of the clock does not, and forgets no day's count."""
        clock = self._outbox.clock
        number, stepped = clock.utc() // DAY, clock.steps != self._clock_steps
        self._clock_steps = clock.steps
        if not self.days or self.days[-1].day != number:
            today = next((each for each in self.days if each.day == number), LinkDay(number))
            self._carried_bytes = max(0, self._spent_bytes() - today.sent - today.received) if stepped else 0
            self.days = [*(each for each in self.days[-_DAYS_KEPT:] if each is not today), today]
        return self.days[-1]
