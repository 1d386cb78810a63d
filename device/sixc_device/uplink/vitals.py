"""The agent's own health: its channels, the Pi's supply voltage, and the warnings in its log."""

import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path

from sixc_core.data.batch import HEALTH, Batch, Channel, Layout
from sixc_core.data.durations import SECOND
from sixc_core.data.events import Notice
from sixc_core.errors import describe, storable
from sixc_core.protocol.wire import Queue
from sixc_device.processing.send_buffer import SendBuffer

_HWMON = Path("/sys/class/hwmon")
_NOTICES_PER_HOUR = 30


def measure(now: int, queue: Queue, period_ns: int) -> Batch:
    return Batch.row(
        _layout(period_ns), now // SECOND * SECOND, [queue.size_bytes, queue.age_s, undervoltage()]
    )


def undervoltage() -> bool:
    alarm = _undervoltage_alarm(_HWMON)
    return alarm is not None and alarm.read_text().strip() == "1"


@cache
def _undervoltage_alarm(hwmon: Path) -> Path | None:
    monitors = (name.parent for name in hwmon.glob("*/name") if name.read_text().strip() == "rpi_volt")
    return next((monitor / "in0_lcrit_alarm" for monitor in monitors), None)


@cache
def _layout(period_ns: int) -> Layout:
    channels = (
        Channel("queue", "B", period_ns=period_ns),
        Channel("queue_age", "s", period_ns=period_ns),
        Channel("undervoltage", kind="state", period_ns=period_ns),
    )
    return Layout(tuple(channel.under(HEALTH) for channel in channels))


class NoticeHandler(logging.Handler):
    """Sends warnings to the cloud, so that nobody has to log in to read them. Each text goes once an hour."""

    def __init__(self, buffer: SendBuffer, ticks: Callable[[], int]) -> None:
        super().__init__(logging.WARNING)
        self._buffer = buffer
        self._ticks = ticks
        self._sent: dict[str, int] = {}

    def createLock(self) -> None:  # noqa: N802
        """The send buffer's lock serves instead. With two, threads could take them in opposite orders."""
        self.lock = None

    def handle(self, record: logging.LogRecord) -> bool:
        with self._buffer.lock:
            now, message = self._ticks(), _message(record)
            self._sent = {text: tick for text, tick in self._sent.items() if now - tick < 3600 * SECOND}
            if message not in self._sent and len(self._sent) < _NOTICES_PER_HOUR:
                self._sent[message] = now
                self._buffer.add_event(Notice(now, message))
        return True


def _message(record: logging.LogRecord) -> str:
    """Drivers and their libraries log too."""
    try:
        return storable(record.getMessage())
    except Exception as error:  # noqa: BLE001 (a mistake in a log call must not fail its caller)
        return f"{record.name} logged a warning that cannot be read: {describe(error)}"
