"""The site's copy of each model file: fetched when the first device asks, and passed on as it arrives."""

import logging
from collections.abc import Callable

from sixc_core.blobs.fetcher import Fetcher
from sixc_core.data.names import short_id
from sixc_core.protocol.wire import Fetch, Piece
from sixc_gateway.devices.desired_state import DesiredStates

log = logging.getLogger(__name__)


class BlobCache:
    def __init__(
        self, fetcher: Fetcher, desired: DesiredStates, tell: Callable[[str, Piece], object]
    ) -> None:
        self._fetcher = fetcher
        self._blobs = fetcher.blobs
        self._desired = desired
        self._tell = tell
        self._waiting: dict[str, Fetch] = {}
        """Each device's request, until we have what it asks for."""

    def serve(self, device: str, fetch: Fetch) -> None:
        self._waiting.pop(device, None)
        if not (size_bytes := self._desired.files_for(device).get(fetch.digest)):
            return
        if fetch.doubtful:
            self._blobs.verify(fetch.digest)
        if not self._answer(device, fetch):
            self._waiting[device] = fetch
            self._fetcher.want(self._fetcher.wanted | {fetch.digest: size_bytes}, self)

    def tidy(self) -> None:
        """Call it when the orders have changed."""
        desired = self._desired
        ordered = {digest for device in desired.verifiers for digest in desired.files_for(device)}
        self._waiting = {
            device: fetch
            for device, fetch in self._waiting.items()
            if fetch.digest in desired.files_for(device)
        }
        self._fetcher.want(
            {each: size for each, size in self._fetcher.wanted.items() if each in ordered}, self
        )
        self._blobs.abandon_all_but(ordered)
        self._blobs.keep_only(ordered)

    def fetch_progressed(self, digest: str) -> None:
        for device, fetch in list(self._waiting.items()):
            if fetch.digest == digest and self._answer(device, fetch):
                del self._waiting[device]

    def fetch_failed(self, digest: str, problem: str) -> None:
        log.warning("model %s: %s", short_id(digest), problem)
        for device, fetch in list(self._waiting.items()):
            if fetch.digest == digest:
                self._tell(device, Piece(digest, self._waiting.pop(device).offset, b"", problem))

    def _answer(self, device: str, fetch: Fetch) -> bool:
        try:
            content = self._blobs.read(fetch.digest, fetch.offset, fetch.size_bytes)
        except OSError:
            content = b""
        # A whole file that ends too soon, or cannot be read, has been damaged since.
        if not content and not self._blobs.verify(fetch.digest):
            return False
        self._tell(device, Piece(fetch.digest, fetch.offset, content))
        return True
