"""The cloud's end of a gateway's WebSocket: frames up, acknowledgements and orders down."""

import asyncio
import logging
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Protocol

import sqlalchemy as sa
from starlette.websockets import WebSocket, WebSocketDisconnect

from sixc_cloud.ingest.desired_state import orders_for
from sixc_cloud.ingest.writer import Writer
from sixc_cloud.machines.found import adopt_found
from sixc_cloud.machines.presence import record_departure, record_hello
from sixc_cloud.machines.records import Machine, by_id
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.db.database import cause_of
from sixc_core.data.batch import Layout
from sixc_core.data.durations import SECOND
from sixc_core.errors import DamagedError, NewerFormatError
from sixc_core.protocol import wire
from sixc_core.protocol.deployment import files_of
from sixc_core.protocol.peer_clock import PeerClock
from sixc_core.protocol.recall import Checkpoint

log = logging.getLogger(__name__)

_MAX_UNCOMMITTED_FRAMES = 64
_MAX_WAITING_FETCHES = 4
_MAX_LAYOUTS = 20_000
_FIRST_HELLO_S = 30


class _EndedError(Exception):
    """Ends all the tasks of a connection."""


class Guard(Protocol):
    """Keeps a store that has gone back from undoing what a site has. `recovery.SiteCheck` explains each."""

    is_done: bool

    def begin(self, checkpoint: Checkpoint | None) -> bool: ...
    def take(self, part: wire.Recalled) -> bool: ...
    def hear(self, devices: Mapping[str, wire.Presence]) -> bool: ...
    def permit(self, connection: sa.Connection, orders: list[wire.Message]) -> list[wire.Message] | None: ...
    def stamp(self, orders: list[wire.Message]) -> list[wire.Message]: ...
    def farewell(self) -> list[wire.Message]: ...


class Uplink:
    def __init__(
        self, cloud: Cloud, writer: Writer, guard: Guard, socket: WebSocket, gateway: Machine
    ) -> None:
        self._cloud, self._writer, self._guard = cloud, writer, guard
        self._socket, self._gateway = socket, gateway
        self._outdated = asyncio.Event()
        self._wake = partial(asyncio.get_running_loop().call_soon_threadsafe, self._outdated.set)
        self._last_hello = 0
        self._first_hello: wire.Hello | None = None
        self._layouts: dict[int, Layout] = {}
        self._uncommitted: asyncio.Queue[Future[wire.Ack]] = asyncio.Queue(_MAX_UNCOMMITTED_FRAMES)
        self._patience_s: float = _FIRST_HELLO_S
        self._run = 0
        self._gateway_clock: PeerClock | None = None
        self._fetches: asyncio.Queue[wire.Fetch] = asyncio.Queue(_MAX_WAITING_FETCHES)
        self._ordered_files: set[str] = set()
        self._has_orders = asyncio.Event()

    async def serve(self) -> None:
        wakers = self._cloud.uplinks.wakers
        earlier, wakers[self._gateway.id] = wakers.get(self._gateway.id), self._wake
        if earlier:
            earlier()  # it finds itself replaced, and ends
        try:
            await self._exchange()
        finally:
            if not self._is_replaced():
                del wakers[self._gateway.id]
                await asyncio.to_thread(self._depart)

    def _is_replaced(self) -> bool:
        return self._cloud.uplinks.wakers.get(self._gateway.id) is not self._wake

    def _depart(self) -> None:
        cloud, gateway = self._cloud, self._gateway
        with suppress(sa.exc.DBAPIError), cloud.database.write(gateway.key) as connection:
            if gateway.id not in cloud.uplinks.wakers:
                record_departure(connection, gateway.id, self._last_hello)
        cloud.live.publish("status", None, {"gateway": gateway.name})

    async def _exchange(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                for work in (self._receive, self._acknowledge, self._send_orders, self._send_pieces):
                    tasks.create_task(work())
        except* (_EndedError, WebSocketDisconnect, TimeoutError, RuntimeError):
            pass  # Starlette raises RuntimeError for a send after the close
        except* (DamagedError, NewerFormatError, sa.exc.DBAPIError) as errors:
            log.warning(
                "ended the link of gateway %s: %s", self._gateway.name, cause_of(errors.exceptions[0])
            )
        with suppress(RuntimeError, WebSocketDisconnect):
            await self._socket.close()

    async def _receive(self) -> None:
        while True:
            async with asyncio.timeout(self._patience_s):
                received = await self._socket.receive()
            if received["type"] != "websocket.receive":
                raise _EndedError
            message = wire.read_upward(received.get("bytes") or b"")
            if isinstance(message, wire.Hello):
                await self._greet(message)
            elif isinstance(message, wire.Recalled):
                if await asyncio.to_thread(self._guard.take, message) and self._first_hello:
                    # Again, for the devices that the store has only now learnt of.
                    await asyncio.to_thread(self._record, self._first_hello, self._cloud.now())
            elif isinstance(message, wire.Fetch):
                with suppress(asyncio.QueueFull):  # it asks again
                    self._fetches.put_nowait(message)
            elif isinstance(message, wire.Frame):
                self._layouts.update((layout.id, layout) for layout in message.layouts)
                if len(self._layouts) > _MAX_LAYOUTS:
                    raise _EndedError  # a new connection starts with none
                await self._uncommitted.put(self._writer.submit(self._gateway.id, message, self._layouts))

    async def _greet(self, hello: wire.Hello) -> None:
        recall = False
        if hello.site and hello.site.entrance:
            recall = await asyncio.to_thread(self._guard.begin, hello.site.checkpoint)
            self._first_hello = None if self._guard.is_done else hello
        now = self._last_hello = self._cloud.now()
        self._gateway_clock, clock = PeerClock.of(hello, self._cloud.ticks()), self._cloud.clock
        await self._send(wire.Welcome(hello.ticks, now, True, clock.synchronised, clock.provisional, recall))
        if hello.site and hello.site.entrance:
            self._patience_s = 2 * hello.site.keepalive_s + 15
            self._outdated.set()
        if hello.health:
            self._run = hello.health.run
        await asyncio.to_thread(self._record, hello, now)
        if hello.health or hello.site:
            self._cloud.live.publish("status", None, {"gateway": self._gateway.name})

    def _record(self, hello: wire.Hello, now: int) -> None:
        clash = self._cloud.uplinks.clashes[self._gateway.id].sees(self._run, self._cloud.ticks())
        devices, until = hello.site.devices if hello.site else {}, now + round(self._patience_s * SECOND)
        with self._cloud.transaction(self._gateway.key) as context:
            adopted = adopt_found(context.connection, self._gateway.id, devices)
            record_hello(replace(context, now=now), self._gateway, hello, until=until, clash=clash)
        if self._guard.hear(devices) or adopted:
            self._wake()

    async def _acknowledge(self) -> None:
        while committing := await self._uncommitted.get():
            try:
                ack = await asyncio.wrap_future(committing)
            except Exception:  # noqa: BLE001 (the writer has logged it)
                raise _EndedError from None
            await self._send(ack)

    async def _send_orders(self) -> None:
        sent: set[bytes] = set()
        while await self._outdated.wait():
            self._outdated.clear()
            if (orders := await asyncio.to_thread(self._load_orders)) is None:
                for last in await asyncio.to_thread(self._guard.farewell):
                    await self._send(last)
                raise _EndedError
            if orders:
                self._has_orders.set()
            for order, addressed in orders.items():
                if order not in sent:
                    await self._socket.send_bytes(addressed)
            sent = set(orders)

    def _load_orders(self) -> dict[bytes, bytes] | None:
        """Each as it is stored, by which a repeat is known, and as it is to be sent. None ends the link."""
        with self._cloud.database.read() as connection:
            if self._is_replaced() or by_id(connection, self._gateway.id).verifier != self._gateway.verifier:
                return None
            now, ticks = self._cloud.now(), self._cloud.ticks()
            wanted = orders_for(connection, self._cloud.features, self._gateway.id, now)
            if (orders := self._guard.permit(connection, wanted)) is None:
                return None
        self._ordered_files = {
            digest for each in orders if isinstance(each, wire.Desired) for digest in files_of(each.models)
        }
        encoded = {}
        for order in self._guard.stamp(orders):
            if not isinstance(order, wire.Command):
                content = wire.encode(order)
                encoded[content] = content
            elif clock := self._gateway_clock:
                encoded[wire.encode(order)] = wire.encode(clock.address(order, ticks + order.expires - now))
        return encoded

    async def _send_pieces(self) -> None:
        await self._has_orders.wait()
        while fetch := await self._fetches.get():
            if fetch.digest in self._ordered_files:
                await self._send(await asyncio.to_thread(self._load_piece, fetch))

    def _load_piece(self, fetch: wire.Fetch) -> wire.Piece:
        with self._cloud.database.read() as connection:
            readers = [each.read_file for each in self._cloud.features if each.read_file]
            pieces = (read(connection, fetch.digest, fetch.offset, fetch.size_bytes) for read in readers)
            content = next(filter(None, pieces), b"")
        return wire.Piece(fetch.digest, fetch.offset, content)

    async def _send(self, message: wire.Message) -> None:
        await self._socket.send_bytes(wire.encode(message))
