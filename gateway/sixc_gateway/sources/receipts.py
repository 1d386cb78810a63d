"""QoS 1 delivers at least once. These receipts recognise what comes again after a connection has broken.

The broker repeats what we committed but could not acknowledge, first and under the same packet ids. If the
broker was restarted, devices also repeat what it took but could not acknowledge. That looks like any new
message, and only a payload with a time in it can be known for a repeat.
"""

from hashlib import blake2b

from sixc_core.data.durations import SECOND
from sixc_core.forwarding.outbox import Outbox
from sixc_gateway.brokers.access import IN_FLIGHT
from sixc_gateway.sources.subscriber import Burst, Message

# A busy broker may be some bursts behind in reading our acknowledgements.
_BURSTS_KEPT = 16
_RECEIPT_BYTES = 8
# Time for devices to find a restarted broker again.
_WATCH_NS = 60 * SECOND


class Receipts:
    def __init__(self, outbox: Outbox, source: str, *, timed: bool) -> None:
        self._outbox = outbox
        self._timed = timed
        # A note for each burst, so that a commit writes only the newest.
        self._notes = [f"receipts/{source}/{slot}" for slot in range(_BURSTS_KEPT)]
        self._bursts = max(number for number, _ in self._kept())
        self._expected: set[bytes] = set()
        self._most_expected = self._watch_until = 0

    def fresh(self, burst: Burst) -> list[Message]:
        """The messages that are no repeats. Their receipts commit together with their readings."""
        if burst.resumed is not None:
            self._watch(burst)
        elif burst.ticks > self._watch_until:
            self._expected.clear()
        receipts, fresh = [], []
        for message in burst.messages:
            topic, payload, retained, packet_id = message
            if packet_id and not retained:
                content = b"%d %b\0%b" % (0 if self._timed else packet_id, topic.encode(), payload)
                receipt = blake2b(content, digest_size=_RECEIPT_BYTES).digest()
                if self._expected and self._is_repeat(receipt):
                    continue
                receipts.append(receipt)
            fresh.append(message)
        if receipts:
            self._bursts += 1
            self._outbox.note(self._notes[self._bursts % _BURSTS_KEPT], (self._bursts, b"".join(receipts)))
        return fresh

    def _watch(self, first: Burst) -> None:
        # A session that is new numbers its messages from the start, and has nothing of its own to repeat.
        kept = b"".join(receipts for _, receipts in self._kept()) if first.resumed or self._timed else b""
        self._expected = {kept[at : at + _RECEIPT_BYTES] for at in range(0, len(kept), _RECEIPT_BYTES)}
        self._most_expected = len(self._expected) + IN_FLIGHT
        self._watch_until = first.ticks + _WATCH_NS

    def _is_repeat(self, receipt: bytes) -> bool:
        if receipt in self._expected:
            return True
        if not self._timed:
            self._expected.clear()  # the broker's repeats come first
        elif len(self._expected) < self._most_expected:
            self._expected.add(receipt)  # it may be from the broker's saved queue, with its repeat behind it
        return False

    def _kept(self) -> list[tuple[int, bytes]]:
        """Each burst's number and receipts."""
        return [self._outbox.recall(note, tuple[int, bytes], (0, b"")) for note in self._notes]
