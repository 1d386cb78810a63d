"""What a process tells the others of its cloud. `platform.cluster` carries it."""

import queue
from contextlib import suppress

import msgspec

_MAX_WAITING = 10_000


class PageEvent(msgspec.Struct, tag=0, array_like=True):
    kind: str
    device: str | None
    data: bytes


class Refresh(msgspec.Struct, tag=1, array_like=True):
    gateway_id: int | None


class Watching(msgspec.Struct, tag=2, array_like=True):
    """Whose readings this process's pages show; None for everyone's. Others are not worth sending."""

    devices: frozenset[str] | None


News = PageEvent | Refresh | Watching


class Peers:
    def __init__(self, *, exist: bool = False) -> None:
        self.untold: queue.Queue[News] = queue.Queue(_MAX_WAITING)
        self._exist = exist

    def tell(self, news: News) -> None:
        if self._exist:
            with suppress(queue.Full):  # the database is away; when it is back, everyone starts afresh
                self.untold.put_nowait(news)
