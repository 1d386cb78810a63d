"""The thread that commits what the gateways send. Frames that arrive during one commit share the next."""

import logging
import queue
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial

import sqlalchemy as sa

from sixc_cloud.ingest.parcels import HeldError, Ingest, Stored
from sixc_cloud.machines.events import Revoked
from sixc_cloud.machines.records import DELETED, Machine, devices_by_site, revoked_spans
from sixc_cloud.platform.db.database import Database, cause_of
from sixc_cloud.platform.feature import Context, Feature, transaction
from sixc_cloud.platform.live.events import Live
from sixc_core.data.batch import Layout
from sixc_core.errors import DamagedError
from sixc_core.forwarding.set_aside import DISK_FULL
from sixc_core.protocol.parcel import EVENTS, Lane
from sixc_core.protocol.wire import MAX_FRAME_CELLS, Ack, Frame

log = logging.getLogger(__name__)


# A parcel costs a commit about as much as this many numbers.
_CELLS_PER_PARCEL = 250
_OUTAGES = (
    OSError,
    sa.exc.OperationalError,
    sa.exc.InterfaceError,
    sa.exc.InternalError,
    sa.exc.TimeoutError,
)


@dataclass
class _Delivery:
    gateway_id: int
    frame: Frame
    layouts: Mapping[int, Layout]
    cells: int
    done: Future[Ack] = field(default_factory=Future)


class Writer:
    def __init__(
        self,
        database: Database,
        features: Sequence[Feature],
        live: Live,
        now: Callable[[], int] = time.time_ns,
        disk_is_full: Callable[[], bool] = lambda: False,
    ) -> None:
        self._now = now
        self._disk_is_full = disk_is_full
        self.stored_readings = 0
        self._database = database
        self._features = features
        self._live = live
        self._waiting: queue.SimpleQueue[_Delivery | None] = queue.SimpleQueue()

    def submit(self, gateway_id: int, frame: Frame, layouts: Mapping[int, Layout]) -> Future[Ack]:
        """The acknowledgement comes only after the commit."""
        cells = sum(parcel.cells(layouts) for parcel in frame.parcels)
        if cells > MAX_FRAME_CELLS:
            raise DamagedError(f"a frame may unpack to at most {MAX_FRAME_CELLS:,} numbers")
        delivery = _Delivery(gateway_id, frame, layouts, cells + _CELLS_PER_PARCEL * len(frame.parcels))
        delivery.done.set_running_or_notify_cancel()  # a frame is stored even if its link has gone
        self._waiting.put(delivery)
        return delivery.done

    def stop(self) -> None:
        self._waiting.put(None)

    def run(self) -> None:
        group: list[_Delivery] = []
        while delivery := self._waiting.get():
            group.append(delivery)
            if self._waiting.empty() or sum(each.cells for each in group) >= MAX_FRAME_CELLS:
                self._commit(group)
                group = []
        if group:
            self._commit(group)

    def _commit(self, group: Sequence[_Delivery]) -> None:
        try:
            acks = self._transact(group) if len(group) > 1 else [self._commit_what_can_be(group[0])]
        except Exception as error:  # noqa: BLE001 (no acknowledgement: the gateway keeps the frame)
            if len(group) > 1:  # so that one frame cannot fail the others
                for delivery in group:
                    self._commit([delivery])
                return
            log.error("cannot store what a gateway sent, so it stays there: %s", cause_of(error))
            group[0].done.set_exception(error)
            return
        for delivery, ack in zip(group, acks, strict=True):
            delivery.done.set_result(ack)

    def _commit_what_can_be(self, delivery: _Delivery) -> Ack:
        """A parcel that fails a working database is found by halving, or it would block its site for ever."""
        frame, ack = delivery.frame, Ack(delivery.frame.number)
        try:
            return self._transact([delivery])[0]
        except _OUTAGES:
            raise
        except Exception as error:  # noqa: BLE001 (its sender keeps it, and shows why)
            if len(frame.parcels) <= 1:
                log.error("cannot store a batch, so its gateway sets it aside: %s", cause_of(error))
                ack.hold(0, frame.parcels[0].device, f"storing them fails with: {cause_of(error)}")
                return ack
        middle = len(frame.parcels) // 2
        for start, parcels in ((0, frame.parcels[:middle]), (middle, frame.parcels[middle:])):
            part = self._commit_what_can_be(replace(delivery, frame=Frame(frame.number, frame.lane, parcels)))
            ack.held += [start + position for position in part.held]
            ack.reasons |= part.reasons
        return ack

    def _transact(self, group: Sequence[_Delivery]) -> list[Ack]:
        keys = {parcel.device for delivery in group for parcel in delivery.frame.parcels}
        with transaction(self._database, self._features, self._live, self._now, *keys) as context:
            return self._store(context, group, keys)

    def _store(self, context: Context, group: Sequence[_Delivery], keys: set[str]) -> list[Ack]:
        devices = devices_by_site(context.connection, keys)
        owners = [
            [devices.get((each.gateway_id, parcel.device)) for parcel in each.frame.parcels] for each in group
        ]
        runs = {
            (device.id, parcel.run)
            for delivery, its_owners in zip(group, owners, strict=True)
            for parcel, device in zip(delivery.frame.parcels, its_owners, strict=True)
            if device
        }
        ingest, acks = Ingest(context.connection, runs, context.now), []
        for delivery, its_owners in zip(group, owners, strict=True):
            acks.append(Ack(delivery.frame.number))
            for position, (parcel, device) in enumerate(zip(delivery.frame.parcels, its_owners, strict=True)):
                try:
                    if not device:
                        raise HeldError("it knows no such device at this site")
                    if device.kind == DELETED:
                        continue
                    if parcel.layout != EVENTS and parcel.body and self._disk_is_full():
                        raise HeldError(DISK_FULL)
                    layout = delivery.layouts.get(parcel.layout)
                    stored = ingest.add(device.id, parcel, layout, delivery.frame.lane, revoked_spans(device))
                except HeldError as error:
                    stored = Stored(held=str(error))
                else:
                    self._follow_up(context, device, stored, delivery.frame.lane)
                if stored.held:
                    acks[-1].hold(position, parcel.device, stored.held)
        ingest.finish()
        return acks

    def _follow_up(self, context: Context, device: Machine, stored: Stored, lane: Lane) -> None:
        for event, estimated in stored.happenings:
            replace(context, estimated=estimated).dispatch(device, event)
        if device.revoked_at and stored.happenings:  # from before, and their ends will never count
            replace(context, now=device.revoked_at).dispatch(device, Revoked())
        context.after_commit.append(partial(self._count, sum(batch.values.size for batch in stored.batches)))
        if lane is not Lane.BULK:
            for batch in stored.batches:
                context.after_commit.append(partial(self._live.publish_readings, device.name, batch))
        elif stored.batches:
            context.publish("backlog", device.name, {"device": device.name})

    def _count(self, readings: int) -> None:
        self.stored_readings += readings
