"""Server-sent events for open pages. A page that does not keep up is cut off, and never slows the ingest."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable, Collection, Iterable, Set
from contextlib import suppress
from functools import cache

import msgspec
import numpy as np

from sixc_cloud.platform.live.peers import PageEvent, Peers, Watching
from sixc_cloud.platform.times import iso_times
from sixc_core.data.batch import Batch

_MAX_UNSENT_BYTES = 2 * 1024 * 1024
_MAX_ROWS = 200
_KEEPALIVE_S = 15
# Readings come in floods, and share a write if they come within this time. Anything else leaves at once.
_GATHER_S = 0.2
_FLOODS = ("readings", "backlog")


class _Viewer:
    """Only the event loop changes it."""

    def __init__(self, devices: Collection[str] | None, readings: Collection[str] | None) -> None:
        self.devices = devices
        self.readings = devices if readings is None else readings
        self.woken = asyncio.Event()
        self.unsent = bytearray()

    def wants(self, is_flood: bool, device: str | None) -> bool:
        chosen = self.readings if is_flood else self.devices
        return device is None or chosen is None or device in chosen


class Live:
    """Any thread may publish, at a cost that does not grow with the viewers: the event loop hands out."""

    def __init__(self, peers: Peers | None = None) -> None:
        self._peers = peers or Peers()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._pending: deque[tuple[list[_Viewer], bytes]] = deque()
        self._gathering = self._hurrying = False
        self._set_viewers(frozenset())
        self._watched_elsewhere: frozenset[str] | None = frozenset()

    def publish(self, kind: str, device: str | None, content: object) -> None:
        """With no device, it goes to every viewer. Bytes are taken to be JSON already."""
        data = content if isinstance(content, bytes) else msgspec.json.encode(content)
        self.publish_here(kind, device, data)
        if kind not in _FLOODS or self._is_watched_elsewhere(device):
            self._peers.tell(PageEvent(kind, device, data))

    def publish_here(self, kind: str, device: str | None, data: bytes) -> None:
        if not (audience := self._audience(kind in _FLOODS, device)):
            return
        self._pending.append((audience, b"event: %s\ndata: %s\n\n" % (kind.encode(), data)))
        if kind not in _FLOODS and not self._hurrying:
            self._hurrying = True
            self._on_loop(self._hand_out)
        elif not self._gathering:
            self._gathering = True
            self._on_loop(lambda: asyncio.get_running_loop().call_later(_GATHER_S, self._hand_out))

    def publish_readings(self, device: str, batch: Batch) -> None:
        if self._is_watched_elsewhere(device) or self._audience(True, device):
            shown = _thinned(batch)
            values = dict(zip(batch.layout.names, shown.values.tolist(), strict=True))
            self.publish(
                "readings", device, {"device": device, "time": iso_times(shown.times), "values": values}
            )

    def tell_watched(self) -> None:
        self._peers.tell(Watching(_union(viewer.readings for viewer in self._viewers)))

    def set_watched_elsewhere(self, by_process: Iterable[Collection[str] | None]) -> None:
        self._watched_elsewhere = _union(by_process)

    def close(self) -> None:
        self._on_loop(lambda: self._dismiss(self._viewers))

    async def stream(
        self, devices: Collection[str] | None = None, readings: Collection[str] | None = None
    ) -> AsyncGenerator[bytes, None]:
        """The events of these devices, or of all. `readings` narrows the floods among them further."""
        viewer, self._loop = _Viewer(devices, readings), asyncio.get_running_loop()
        self._set_viewers(self._viewers | {viewer})
        self.tell_watched()
        try:
            yield b"retry: 1000\nevent: hello\ndata: {}\n\n"
            while viewer in self._viewers:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_KEEPALIVE_S):
                        await viewer.woken.wait()
                viewer.woken.clear()
                events, viewer.unsent = bytes(viewer.unsent), bytearray()
                yield events or b"event: ping\ndata: {}\n\n"
        finally:
            self._dismiss({viewer})

    def _set_viewers(self, viewers: frozenset[_Viewer]) -> None:
        @cache
        def audience(is_flood: bool, device: str | None) -> list[_Viewer]:
            return [viewer for viewer in viewers if viewer.wants(is_flood, device)]

        self._viewers, self._audience = viewers, audience

    def _dismiss(self, viewers: Set[_Viewer]) -> None:
        self._set_viewers(self._viewers - viewers)
        for viewer in viewers:
            viewer.woken.set()

    def _is_watched_elsewhere(self, device: str | None) -> bool:
        watched = self._watched_elsewhere
        return watched is None or device in watched

    def _on_loop(self, work: Callable[[], object]) -> None:
        if self._loop:
            with suppress(RuntimeError):  # it has closed
                self._loop.call_soon_threadsafe(work)

    def _hand_out(self) -> None:
        # Cleared first, so an event that misses this round asks for the next.
        self._gathering = self._hurrying = False
        for _ in range(len(self._pending)):
            audience, event = self._pending.popleft()
            for viewer in audience:
                viewer.unsent += event
                viewer.woken.set()
        if behind := {viewer for viewer in self._viewers if len(viewer.unsent) > _MAX_UNSENT_BYTES}:
            self._dismiss(behind)


def _union(choices: Iterable[Collection[str] | None]) -> frozenset[str] | None:
    devices: set[str] = set()
    for choice in choices:
        if choice is None:
            return None
        devices.update(choice)
    return frozenset(devices)


def _thinned(batch: Batch) -> Batch:
    """Evenly spaced rows, with each channel's extremes and the last row among them."""
    if len(batch) <= _MAX_ROWS:
        return batch
    values = np.nan_to_num(batch.values, nan=0.0)
    spaced = np.linspace(0, len(batch) - 1, _MAX_ROWS).astype(np.intp)
    return batch[np.unique(np.concatenate([spaced, values.argmin(axis=1), values.argmax(axis=1)]))]
