"""Why the next tier has not taken some parcels, and when they are offered again.

They are offered in rounds. A round leaves out each stream as soon as one parcel of it is refused, so it
costs a metered link little, however much is set aside.
"""

from collections import defaultdict
from collections.abc import Mapping

from sixc_core.data.durations import SECOND
from sixc_core.forwarding.outbox import Outbox
from sixc_core.protocol.parcel import Parcel

DISK_FULL = "its disk is full"
"""A reason that passes, so nobody is advised to discard anything."""

_NOTE = "set aside"
_FIRST_PAUSE_NS = 2 * SECOND
_LONGEST_PAUSE_NS = 900 * SECOND

_Stream = tuple[str, int]
"""A device's key and a layout."""


class SetAside:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self.reasons = outbox.recall(_NOTE, dict[str, str], {}) if outbox.has_set_aside else {}
        """By device."""
        self.refused: dict[_Stream, str] = {}
        """Since the last round began."""
        self._refused_new: set[_Stream] = set()
        self._pause_ns = _FIRST_PAUSE_NS
        self.due: int | None = None
        """The tick of the next round."""

    def hasten(self) -> None:
        """Something has changed at the other end."""
        if self._outbox.has_set_aside:
            self.due, self._pause_ns = self._outbox.clock.ticks(), _FIRST_PAUSE_NS

    def note_refused(self, parcel: Parcel, reason: str, *, again: bool) -> None:
        self.refused[parcel.device, parcel.layout] = reason
        if not again:
            self._refused_new.add((parcel.device, parcel.layout))
        self._keep(self.reasons | {parcel.device: reason})
        if self.due is None:
            self.due = self._outbox.clock.ticks() + self._pause_ns
            self._pause_ns = min(2 * self._pause_ns, _LONGEST_PAUSE_NS)

    def note_taken(self, parcel: Parcel) -> None:
        if (stream := (parcel.device, parcel.layout)) in self._refused_new:
            self._refused_new.remove(stream)
            self.hasten()

    def begin_round(self) -> None:
        self.refused, self.due = {}, None

    def end_round(self) -> None:
        self._keep({device: reason for (device, _), reason in self.refused.items()})
        if not self.refused:
            self._pause_ns = _FIRST_PAUSE_NS
            self.hasten()  # for any that were set aside behind the round's last

    def problem(self, peer: str, names: Mapping[str, str]) -> str:
        devices = defaultdict(list)
        for key, reason in sorted(self.reasons.items()):
            devices[reason].append(names.get(key, key) or "this device")
        causes = "; ".join(f"of {', '.join(each[:10])}: {reason}" for reason, each in devices.items())
        advice = (
            "They are kept, and follow by themselves once it has room"
            if DISK_FULL in devices
            else "They are kept and offered again. To export or discard them, stop sixc there and run "
            f"`sixc set-aside {self._outbox.folder}`"
        )
        return f"{peer} has not taken some readings {causes[:1500]}. {advice}"

    def _keep(self, reasons: dict[str, str]) -> None:
        if reasons != self.reasons:
            self.reasons = reasons
            self._outbox.note(_NOTE, reasons)
