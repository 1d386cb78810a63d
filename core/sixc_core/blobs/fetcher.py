"""Pulls files from the next tier into a blob store, one piece at a time, so that orders never wait long."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, Protocol

from sixc_core.blobs.store import BlobStore
from sixc_core.protocol.congestion import Congestion
from sixc_core.protocol.wire import MAX_PIECE_BYTES, Fetch, Piece

_LEAST_PIECE_BYTES = 4096
_MOST_COPIES = 3


class FetchListener(Protocol):
    def fetch_progressed(self, digest: str) -> None: ...

    def fetch_failed(self, digest: str, problem: str) -> None:
        """The file is then no longer wanted."""


class _Asked(NamedTuple):
    fetch: Fetch
    tick: int


class Fetcher:
    """It belongs to the forwarder's thread. Its place in a file is the length of what it has stored."""

    def __init__(self, blobs: BlobStore, owner: str, patience_ns: int) -> None:
        """`owner` names this machine in a problem. A request is repeated after `patience_ns`."""
        self.blobs = blobs
        self.wanted: dict[str, int] = {}
        """The size of each file that is still missing."""
        self._owner = owner
        self._patience_ns = patience_ns
        self._bad_copies: Counter[str] = Counter()
        self.restart()

    def restart(self) -> None:
        """A new connection."""
        self._asked: _Asked | None = None
        self._piece_bytes = _LEAST_PIECE_BYTES
        self._congestion = Congestion()

    def want(self, sizes: Mapping[str, int], listener: FetchListener) -> None:
        """These files, in place of those from before."""
        self._listener = listener
        self.wanted = {digest: size for digest, size in sizes.items() if not self.blobs.has(digest)}
        if self._asked and self._asked.fetch.digest not in self.wanted:
            self._asked = None

    def due(self) -> int | None:
        return self._asked.tick + self._patience_ns if self._asked else None

    def next_request(self, now: int) -> Fetch | None:
        if self._asked:
            if now < self._asked.tick + self._patience_ns:
                return None
            self.restart()
        while self.wanted:
            digest = min(self.wanted, key=self.wanted.__getitem__)
            offset = self.blobs.received(digest)
            if (missing := self.wanted[digest] - offset) > 0:
                doubtful = not offset and digest in self._bad_copies
                self._asked = _Asked(Fetch(digest, offset, min(missing, self._piece_bytes), doubtful), now)
                return self._asked.fetch
            self._store(digest, b"")  # the power failed between its last piece and the check
        return None

    def take(self, piece: Piece, now: int) -> None:
        """Repeats and latecomers are ignored."""
        if piece.digest not in self.wanted or piece.offset != self.blobs.received(piece.digest):
            return
        if self._asked and self._asked.fetch.digest == piece.digest:
            self._adapt(now - self._asked.tick)
            self._asked = None
        if piece.content:
            self._store(piece.digest, piece.content)
        else:
            self._give_up(piece.digest, piece.problem or "the file is shorter than its order says")

    def _store(self, digest: str, content: bytes) -> None:
        try:
            self.blobs.append(digest, content)
            whole = self.blobs.received(digest) >= self.wanted[digest]
            sealed = whole and self.blobs.seal(digest)
        except OSError as error:
            self.blobs.abandon(digest)  # readings need the room more
            self._give_up(digest, f"{self._owner} cannot store the file: {error.strerror}")
            return
        if sealed:
            self._forget(digest)
        elif whole:
            self._bad_copies[digest] += 1
        if self._bad_copies[digest] >= _MOST_COPIES:
            self._give_up(digest, f"{self._owner} got {_MOST_COPIES} damaged copies of the file")
        else:
            self._listener.fetch_progressed(digest)

    def _give_up(self, digest: str, problem: str) -> None:
        self._forget(digest)
        self._listener.fetch_failed(digest, problem)

    def _forget(self, digest: str) -> None:
        del self.wanted[digest], self._bad_copies[digest]

    def _adapt(self, trip_ns: int) -> None:
        self._congestion.observe(trip_ns)
        if self._congestion.is_high:
            self._piece_bytes = max(self._piece_bytes // 2, _LEAST_PIECE_BYTES)
        elif self._congestion.is_low:
            self._piece_bytes = min(self._piece_bytes * 2, MAX_PIECE_BYTES)
