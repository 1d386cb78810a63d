"""A stream is all the rows of one layout of one device. It knows each of its channels' latest reading."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np
import sqlalchemy as sa
from sqlalchemy import BigInteger, Column, ForeignKey, Integer, LargeBinary, Table, UniqueConstraint

from sixc_cloud.platform.db.database import add_row
from sixc_cloud.platform.db.tables import Row, metadata
from sixc_cloud.platform.errors import NotFoundError
from sixc_cloud.readings.spans import SPANS_S, finest_span_s
from sixc_core.data import extensible
from sixc_core.data.batch import HEALTH, Batch, Channel, Layout, Times, Values
from sixc_core.data.instants import CLOCK_SLACK_NS, EARLIEST, LATEST, is_future
from sixc_core.data.names import suggest

streams = Table(
    "streams",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("device_id", ForeignKey("machines.id"), nullable=False),
    Column("layout_id", BigInteger, nullable=False),
    Column("layout", LargeBinary, nullable=False),
    Column("first_time", BigInteger, nullable=False),
    Column("last_time", BigInteger, nullable=False),
    Column("latest", LargeBinary, nullable=False),
    Column("finest_span_s", Integer, nullable=False, server_default="60"),  # it has all wider rollups too
    UniqueConstraint("device_id", "layout_id", name="one_stream_per_layout"),
)

MAX_LAYOUTS = 2000
MAX_CHANNELS_EVER = 4096
"""Both per device, over its whole history."""

NEVER = EARLIEST - 1
DELETED = NEVER - 1
"""Both stand for the time of a latest reading. A deleted channel is not listed, until it reports again."""

_ALL = sa.select(streams).order_by(streams.c.id)
_OF_DEVICES = _ALL.where(streams.c.device_id.in_(sa.bindparam("devices", expanding=True)))
_ONE = sa.select(streams).where(streams.c.id == sa.bindparam("stream"))
_UPDATE = streams.update().where(streams.c.id == sa.bindparam("stream"))


@dataclass(eq=False)
class Stream:
    id: int
    device_id: int
    layout: Layout
    first_time: int
    last_time: int
    latest_times: Times
    latest_values: Values
    finest_span_s: int

    @property
    def spans_s(self) -> tuple[int, ...]:
        return SPANS_S[SPANS_S.index(self.finest_span_s) :]

    def observe(self, batch: Batch, now: int = LATEST, *, backlog: bool = False) -> None:
        """Latest means by measurement time, so a backlog never moves it back.

        A time in the future comes from a wrong clock, and outranks nothing. A live reading with one counts
        from its arrival, so that a machine whose clock stays wrong is still shown and watched.
        """
        last = len(batch) - 1 - int(batch.times[::-1].argmax())
        times, values = batch.times[last], batch.values[:, last]
        self.first_time = min(self.first_time, int(batch.times.min()))
        self.last_time = max(self.last_time, int(times))
        if np.isnan(values).any():
            known = np.where(np.isnan(batch.values), NEVER, batch.times)
            cells = np.arange(len(values)), len(batch) - 1 - known[:, ::-1].argmax(axis=1)
            times, values = known[cells], batch.values[cells]
        horizon = now + CLOCK_SLACK_NS
        misdated = (self.latest_times > horizon) & (times != NEVER)
        newer = misdated | (times >= self.latest_times)
        if backlog:
            newer &= misdated | (times <= horizon) | (self.latest_times <= NEVER)
        self.latest_times = np.where(newer, np.where(times > horizon, now, times), self.latest_times)
        self.latest_values = np.where(newer, values, self.latest_values)

    def up_to(self, now: int) -> "Stream":
        """A copy for showing the present: it ends before rows that a wrong clock has put in the future."""
        if not is_future(self.last_time, now):
            return self
        times = [time for time in self.latest_times.tolist() if time > NEVER and not is_future(time, now)]
        return replace(self, last_time=max(self.first_time, *times)) if times else self


class Latest(NamedTuple):
    channel: Channel
    time: int | None
    value: float | None


def load_streams(connection: sa.Connection, device_ids: Collection[int] | None = None) -> list[Stream]:
    """Oldest first. All of the fleet's, if no device is named."""
    if device_ids is None:
        return list(map(_stream, connection.execute(_ALL)))
    return list(map(_stream, connection.execute(_OF_DEVICES, {"devices": list(device_ids)})))


def streams_by_device(
    connection: sa.Connection, device_ids: Collection[int] | None = None
) -> defaultdict[int, list[Stream]]:
    found = defaultdict(list)
    for stream in load_streams(connection, device_ids):
        found[stream.device_id].append(stream)
    return found


def load_stream(connection: sa.Connection, stream_id: int) -> Stream:
    return _stream(connection.execute(_ONE, {"stream": stream_id}).one())


def has_room(known: Collection[Layout], new: Layout) -> bool:
    names = {name for layout in (*known, new) for name in layout.names}
    return len(known) < MAX_LAYOUTS and len(names) <= MAX_CHANNELS_EVER


def create_stream(connection: sa.Connection, device_id: int, layout: Layout) -> Stream:
    nothing = np.full(len(layout.channels), NEVER), np.full(len(layout.channels), np.nan)
    stream = Stream(0, device_id, layout, LATEST, EARLIEST, *nothing, finest_span_s(layout))
    fields = {
        "device_id": device_id,
        "layout_id": layout.id,
        "layout": msgspec.msgpack.encode(layout),
        "finest_span_s": stream.finest_span_s,
    }
    stream.id = add_row(connection, streams, **fields, **_state(stream))
    return stream


def save_streams(connection: sa.Connection, changed: Iterable[Stream]) -> None:
    if rows := [{"stream": stream.id, **_state(stream)} for stream in changed]:
        connection.execute(_UPDATE, rows)


def save_finest_span(connection: sa.Connection, stream: Stream) -> None:
    """Apart from the rest, which the ingest may be saving meanwhile."""
    connection.execute(_UPDATE, {"stream": stream.id, "finest_span_s": stream.finest_span_s})


def latest_readings(of_device: Iterable[Stream], now: int = LATEST) -> dict[str, Latest]:
    """By channel. A channel that has been in several layouts is described as in the one used last.

    Given `now`, a reading that was stored while the cloud's clock was ahead has no time, and ranks last.
    """
    latest: dict[str, Latest] = {}
    for stream in of_device:
        readings = zip(
            stream.layout.channels, stream.latest_times.tolist(), stream.latest_values.tolist(), strict=True
        )
        for channel, time, value in readings:
            known = latest.get(channel.name)
            dated = time > NEVER and not is_future(time, now)
            if dated and (not known or known.time is None or time >= known.time):
                latest[channel.name] = Latest(channel, time, value)
            elif not known and time != DELETED and stream.first_time <= stream.last_time:
                latest[channel.name] = Latest(channel, None, None if time == NEVER else value)
    return latest


def choose_channels(device: str, streams: Sequence[Stream], names: Sequence[str]) -> list[Channel]:
    known = {name: latest.channel for name, latest in latest_readings(streams).items()}
    for name in names:
        if name not in known:
            raise NotFoundError(f"{device} has no channel {name[:200]!r}; {suggest(name[:200], known)}")
    everyday = [name for name in known if not name.startswith(f"{HEALTH}.")]
    return [known[name] for name in dict.fromkeys(names or everyday)]


def _state(stream: Stream) -> dict[str, object]:
    latest = stream.latest_times.tobytes() + stream.latest_values.tobytes()
    return {"first_time": stream.first_time, "last_time": stream.last_time, "latest": latest}


def _stream(row: Row) -> Stream:
    stream_id, device_id, _, layout, first, last, latest, finest_s = row
    width = len(latest) // 16
    times, values = (
        np.frombuffer(latest, np.int64, width),
        np.frombuffer(latest, np.float64, offset=8 * width),
    )
    return Stream(stream_id, device_id, _layout(layout), first, last, times, values, finest_s)


@lru_cache(maxsize=4096)
def _layout(encoded: bytes) -> Layout:
    return extensible.decode(msgspec.msgpack.Decoder(Layout), encoded)
