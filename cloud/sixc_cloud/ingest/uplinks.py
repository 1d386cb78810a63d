"""The cloud's end of each gateway's WebSocket: frames up, acknowledgements and orders down."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

import sqlalchemy as sa
from starlette.websockets import WebSocket, WebSocketDisconnect

from sixc_cloud.features.alerts.incidents import publish_alert
from sixc_cloud.features.alerts.stale import resolve_forgotten_at_site
from sixc_cloud.features.recovery.site_check import Recovery, SiteCheck
from sixc_cloud.features.registry.pieces import read_piece
from sixc_cloud.features.rollouts.records import reopen_refused
from sixc_cloud.ingest.desired_state import orders_for
from sixc_cloud.ingest.writer import Intake
from sixc_cloud.machines.found import adopt_found
from sixc_cloud.machines.lookup import Machine, by_id
from sixc_cloud.machines.presence import record_departure, record_hello
from sixc_cloud.platform.clock.cloud_clock import CloudClock
from sixc_cloud.platform.db.database import Database, cause_of
from sixc_cloud.platform.live.events import Live
from sixc_core.data.batch import Layout
from sixc_core.data.durations import SECOND
from sixc_core.errors import DamagedError, NewerFormatError
from sixc_core.protocol import wire
from sixc_core.protocol.deployment import files_of
from sixc_core.protocol.peer_clock import PeerClock
from sixc_core.trust.clash import ClashWatch

log = logging.getLogger(__name__)

_MAX_UNCOMMITTED_FRAMES = 64
_MAX_WAITING_FETCHES = 4
_MAX_LAYOUTS = 20_000
_FIRST_HELLO_S = 30


class _EndedError(Exception):
    """Ends all the tasks of a connection."""


class Uplinks:
    def __init__(
        self,
        database: Database,
        intake: Intake,
        live: Live,
        clock: CloudClock,
        recovery: Recovery,
        now: Callable[[], int],
        ticks: Callable[[], int],
    ) -> None:
        self.database = database
        self.intake = intake
        self.live = live
        self.recovery = recovery
        self.clock = clock
        self.now = now
        self.ticks = ticks
        self.clashes: dict[int, ClashWatch] = defaultdict(ClashWatch)
        self.pass_on: Callable[[int | None], object] = lambda _gateway_id: None
        """To the other processes of this cloud."""
        self._sessions: dict[int, _Session] = {}

    def refresh(self, gateway_id: int | None = None) -> None:
        """Call after committing a change to a site's orders or its gateway's identity; None means any site.

        Any thread may call it.
        """
        self.refresh_here(gateway_id)
        self.pass_on(gateway_id)

    def refresh_here(self, gateway_id: int | None) -> None:
        for session in list(self._sessions.values()):
            if gateway_id in (None, session.gateway.id):
                session.loop.call_soon_threadsafe(session.outdated.set)

    async def serve(self, socket: WebSocket, gateway: Machine) -> None:
        if earlier := self._sessions.get(gateway.id):
            earlier.replaced = True
            earlier.outdated.set()
        session = self._sessions[gateway.id] = _Session(self, socket, gateway)
        try:
            await session.run()
        finally:
            if self._sessions.get(gateway.id) is session:
                del self._sessions[gateway.id]
                await asyncio.to_thread(self._depart, gateway, session.last_hello)

    def _depart(self, gateway: Machine, last_hello: int) -> None:
        with suppress(sa.exc.DBAPIError), self.database.write(gateway.key) as connection:
            if gateway.id not in self._sessions:
                record_departure(connection, gateway.id, last_hello)
        self.live.publish("status", None, {"gateway": gateway.name})


class _Session:
    def __init__(self, uplinks: Uplinks, socket: WebSocket, gateway: Machine) -> None:
        self.gateway = gateway
        self.loop = asyncio.get_running_loop()
        self.outdated = asyncio.Event()
        self.replaced = False
        self.last_hello = 0
        self._uplinks = uplinks
        self._socket = socket
        self._check = SiteCheck(uplinks.recovery, gateway)
        self._first_hello: wire.Hello | None = None
        self._layouts: dict[int, Layout] = {}
        self._uncommitted: asyncio.Queue[Future[wire.Ack]] = asyncio.Queue(_MAX_UNCOMMITTED_FRAMES)
        self._patience_s: float = _FIRST_HELLO_S
        self._run = 0
        self._gateway_clock: PeerClock | None = None
        self._fetches: asyncio.Queue[wire.Fetch] = asyncio.Queue(_MAX_WAITING_FETCHES)
        self._ordered_files: set[str] = set()
        self._has_orders = asyncio.Event()

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                for work in (self._receive, self._acknowledge, self._send_orders, self._send_pieces):
                    tasks.create_task(work())
        except* (_EndedError, WebSocketDisconnect, TimeoutError, RuntimeError):
            pass  # Starlette raises RuntimeError for a send after the close
        except* (DamagedError, NewerFormatError, sa.exc.DBAPIError) as errors:
            log.warning("ended the link of gateway %s: %s", self.gateway.name, cause_of(errors.exceptions[0]))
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
                if await asyncio.to_thread(self._check.take, message) and self._first_hello:
                    # Again, for the devices that the store has only now learnt of.
                    await asyncio.to_thread(self._record, self._first_hello, self._uplinks.now())
            elif isinstance(message, wire.Fetch):
                with suppress(asyncio.QueueFull):  # it asks again
                    self._fetches.put_nowait(message)
            elif isinstance(message, wire.Frame):
                self._layouts.update((layout.id, layout) for layout in message.layouts)
                if len(self._layouts) > _MAX_LAYOUTS:
                    raise _EndedError  # a new connection starts with none
                await self._uncommitted.put(
                    self._uplinks.intake.submit(self.gateway.id, message, self._layouts)
                )

    async def _greet(self, hello: wire.Hello) -> None:
        recall = False
        if hello.site and hello.site.entrance:
            recall = await asyncio.to_thread(self._check.begin, hello.site.checkpoint)
            self._first_hello = None if self._check.is_done else hello
        now = self.last_hello = self._uplinks.now()
        self._gateway_clock, clock = PeerClock.of(hello, self._uplinks.ticks()), self._uplinks.clock
        await self._send(wire.Welcome(hello.ticks, now, True, clock.synchronised, clock.provisional, recall))
        if hello.site and hello.site.entrance:
            self._patience_s = 2 * hello.site.keepalive_s + 15
            self.outdated.set()
        if hello.health:
            self._run = hello.health.run
        await asyncio.to_thread(self._record, hello, now)
        if hello.health or hello.site:
            self._uplinks.live.publish("status", None, {"gateway": self.gateway.name})

    def _record(self, hello: wire.Hello, now: int) -> None:
        clash = self._uplinks.clashes[self.gateway.id].sees(self._run, self._uplinks.ticks())
        site, ended = hello.site or wire.Site(), []
        with self._uplinks.database.write(self.gateway.key) as connection:
            adopted = adopt_found(connection, self.gateway.id, site.devices)
            until = now + round(self._patience_s * SECOND)
            record_hello(connection, self.gateway.id, hello, now, until=until, clash=clash)
            reopen_refused(connection, self.gateway.id, site.devices)
            if site.firing is not None:
                ended = resolve_forgotten_at_site(connection, self.gateway.id, site.firing, now)
        publish_alert(self._uplinks.live, *ended)
        if self._check.hear(site.devices) or adopted:
            self.loop.call_soon_threadsafe(self.outdated.set)

    async def _acknowledge(self) -> None:
        while committing := await self._uncommitted.get():
            try:
                ack = await asyncio.wrap_future(committing)
            except Exception:  # noqa: BLE001 (the intake has logged it)
                raise _EndedError from None
            await self._send(ack)

    async def _send_orders(self) -> None:
        sent: set[bytes] = set()
        while await self.outdated.wait():
            self.outdated.clear()
            if (orders := await asyncio.to_thread(self._load_orders)) is None:
                for last in await asyncio.to_thread(self._check.farewell):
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
        with self._uplinks.database.read() as connection:
            if self.replaced or by_id(connection, self.gateway.id).verifier != self.gateway.verifier:
                return None
            if self._check.is_outdated(connection):
                return None
            if not self._check.is_done:
                return {}
            now, ticks = self._uplinks.now(), self._uplinks.ticks()
            orders = orders_for(connection, self.gateway.id, now)
        self._ordered_files = {
            digest for each in orders if isinstance(each, wire.Desired) for digest in files_of(each.models)
        }
        encoded = {}
        for order in self._check.stamp(orders):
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
        with self._uplinks.database.read() as connection:
            content = read_piece(connection, fetch.digest, fetch.offset, fetch.size_bytes)
        return wire.Piece(fetch.digest, fetch.offset, content)

    async def _send(self, message: wire.Message) -> None:
        await self._socket.send_bytes(wire.encode(message))
