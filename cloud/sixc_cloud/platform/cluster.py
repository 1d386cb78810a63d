"""Several cloud processes on one PostgreSQL: news crosses by LISTEN and NOTIFY, and one holds the lease."""

import base64
import logging
import queue
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
import psycopg
import sqlalchemy as sa

from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.db.database import cause_of
from sixc_cloud.platform.db.postgres import LOCKS
from sixc_cloud.platform.live.peers import News, PageEvent, Refresh
from sixc_core.runtime.workers import Workers

log = logging.getLogger(__name__)

_CHANNEL = "sixc"
_PART_CHARACTERS = 7900  # a notification holds under 8,000 bytes
_BEAT_S = 1
_LEASE_S = 15


_decoder = msgspec.msgpack.Decoder(list[News])


class Cluster:
    def __init__(self, cloud: Cloud, workers: Workers) -> None:
        self._cloud = cloud
        self._stopping = workers.stopping
        self._name = secrets.token_hex(6)
        self._waiting = cloud.peers.untold
        self._watching: dict[str, tuple[float, frozenset[str] | None]] = {}
        self._listening = threading.Event()
        cloud.is_leader.clear()
        for work in (self._speak, self._listen):
            workers.start("cluster", lambda work=work: self._keep(work))  # type: ignore[misc]
        self._listening.wait(_LEASE_S)

    def _keep(self, work: Callable[[psycopg.Connection[Any]], None]) -> None:
        problem = ""
        while not self._stopping.is_set():
            try:
                with self._connection() as connection:
                    problem = ""
                    work(connection)
            except (psycopg.Error, sa.exc.SQLAlchemyError) as error:
                if problem != (problem := cause_of(error)):
                    log.warning("out of touch with the other cloud processes: %s", problem)
                self._stopping.wait(_BEAT_S)

    @contextmanager
    def _connection(self) -> Iterator[psycopg.Connection[Any]]:
        pooled = self._cloud.database.engine.raw_connection()
        connection = pooled.driver_connection
        assert isinstance(connection, psycopg.Connection)
        pooled.detach()
        with connection:
            connection.autocommit = True
            yield connection

    def _speak(self, connection: psycopg.Connection[Any]) -> None:
        """The lease is a lock of this connection, which the server ends if the process dies or hangs."""
        connection.execute(f"SET idle_session_timeout = '{_LEASE_S}s'; SET synchronous_commit = off")
        self._notify(connection, [Refresh(None)])  # for whatever could not be told before
        next_beat = 0.0
        try:
            while not self._stopping.is_set():
                if time.monotonic() >= next_beat:
                    next_beat = time.monotonic() + _BEAT_S
                    self._beat(connection)
                with suppress(queue.Empty):
                    first = self._waiting.get(timeout=_BEAT_S)
                    self._notify(
                        connection, [first, *(self._waiting.get() for _ in range(self._waiting.qsize()))]
                    )
        finally:
            self._cloud.is_leader.clear()

    def _beat(self, connection: psycopg.Connection[Any]) -> None:
        self._cloud.live.tell_watched()
        lease = f"SELECT pg_try_advisory_lock({LOCKS}, 1)"
        if not self._cloud.is_leader.is_set() and connection.execute(lease).fetchone() == (True,):
            log.info("this process holds the lease, and does the background work")
            self._cloud.is_leader.set()

    def _notify(self, connection: psycopg.Connection[Any], news: list[News]) -> None:
        """One statement, so the parts arrive together and in order."""
        text = base64.b64encode(msgspec.msgpack.encode(news)).decode()
        starts = range(0, len(text), _PART_CHARACTERS)
        parts = [
            f"{self._name} {len(starts) - n} {text[start : start + _PART_CHARACTERS]}"
            for n, start in enumerate(starts, 1)
        ]
        connection.execute("SELECT pg_notify(%s, part) FROM unnest(%s::text[]) AS part", (_CHANNEL, parts))

    def _listen(self, connection: psycopg.Connection[Any]) -> None:
        connection.execute(f"LISTEN {_CHANNEL}")
        # After a break, news was missed: pages reconnect and catch up, and gateways get their orders.
        if self._listening.is_set():
            self._cloud.live.close()
            self._cloud.uplinks.refresh_here(None)
        self._listening.set()
        text = ""
        while not self._stopping.is_set():
            for notification in connection.notifies(timeout=_BEAT_S):
                sender, to_come, part = notification.payload.split(" ")
                text += part
                if to_come == "0":
                    whole, text = text, ""
                    if sender != self._name:
                        self._hear(sender, whole)
            self._note_watching()

    def _hear(self, sender: str, text: str) -> None:
        try:
            heard = _decoder.decode(base64.b64decode(text))
        except ValueError:
            return  # from a process of another version
        for news in heard:
            if isinstance(news, PageEvent):
                self._cloud.live.publish_here(news.kind, news.device, news.data)
            elif isinstance(news, Refresh):
                self._cloud.uplinks.refresh_here(news.gateway_id)
            else:
                self._watching[sender] = time.monotonic(), news.devices
                self._note_watching()

    def _note_watching(self) -> None:
        self._watching = {
            name: each for name, each in self._watching.items() if time.monotonic() - each[0] < _LEASE_S
        }
        self._cloud.live.set_watched_elsewhere(devices for _, devices in self._watching.values())
