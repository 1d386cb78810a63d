"""Each target takes any bytes. It may refuse them with one of our errors, and must not fail otherwise."""

import tempfile
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from sixc_cloud.ingest.parcels import HeldError, Ingest
from sixc_cloud.platform.db.database import local_url
from sixc_core.data.batch import Channel, Layout
from sixc_core.data.durations import SECOND
from sixc_core.data.encoding import encode_events, encode_rows
from sixc_core.data.events import Alert, RunEnd, RunStart
from sixc_core.errors import SixcError
from sixc_core.protocol import wire
from sixc_core.protocol.deployment import Candidate, ModelOrder
from sixc_core.protocol.parcel import EVENTS, Lane, Parcel, merged
from sixc_core.rules.expression import parse
from sixc_core.runtime.clock import UTC, Anchor
from sixc_device.drivers.air_quality import NOVA, PLANTOWER, WINSEN, Frames, Mhz19, Pms5003, Sds011
from sixc_device.drivers.lines import FieldReader
from sixc_device.drivers.nmea import Fixes
from sixc_gateway.settings import SourceSettings
from sixc_gateway.sources.formats import format_for
from sixc_models import Model
from sixc_models.runtime import container
from sixc_models.training import Recording, train_anomaly

from support.chain import DEVICE_ID, new_database

_LAYOUT = Layout((Channel("a"), Channel("b", "°C", period_ns=SECOND)))
_SOURCES = [
    *(SourceSettings(format=name) for name in ("tasmota", "zigbee2mqtt", "esphome", "shelly")),
    SourceSettings(format="json", topic="s/{device}", time="at", fields={"t": "a.b", "u": "c.0"}),
    SourceSettings(format="json", topic="any/{device}"),
]


@cache
def _store():
    folder = tempfile.TemporaryDirectory()
    return new_database(local_url(Path(folder.name))), folder


@cache
def _model():
    values = np.random.default_rng(0).normal(size=(2, 300))
    return train_anomaly([Recording(("a", "b"), np.arange(300) * SECOND, values)]).content


def wire_messages(data):
    """All the way into the store, with checksums made right so that the decoders are reached."""
    with suppress(SixcError):
        wire.read_downward(data)
    try:
        frame = wire.read_upward(data)
    except SixcError:
        return
    if not isinstance(frame, wire.Frame):
        return
    layouts = {layout.id: layout for layout in (*frame.layouts, _LAYOUT)}
    for parcel in frame.parcels:
        if parcel.body:
            parcel.body = (
                parcel.body[:1] + zlib.crc32(parcel.body[5:]).to_bytes(4, "little") + parcel.body[5:]
            )
    with _store()[0].write() as connection:
        ingest = Ingest(connection, {(DEVICE_ID, parcel.run) for parcel in frame.parcels})
        for parcel in merged(frame.parcels, layouts):
            with suppress(HeldError):
                ingest.add(DEVICE_ID, parcel, layouts.get(parcel.layout))
        ingest.finish()
        connection.rollback()


def _wire_seeds():
    def rows(first, count):
        body = encode_rows(np.arange(count) * SECOND, np.arange(2.0 * count).reshape(2, count) / 8)
        return Parcel("", 5, _LAYOUT.id, first, count, UTC, 0, body)

    events = [
        RunStart(1, [4], [3]),
        Alert(2, 3, "hot", "info", True, values={"a": 1.0}),
        RunEnd(9, {_LAYOUT.id: 40}),
    ]
    messages = [
        wire.Frame(1, Lane.LIVE, [rows(0, 2), rows(2, 20)], [_LAYOUT]),
        wire.Frame(
            2, Lane.URGENT, [Parcel("", 5, EVENTS, 0, 3, UTC, 0, encode_events(events)), rows(30, 2).shed()]
        ),
        wire.Hello(1, Anchor(5, 0, UTC), wire.Health(5, "1", 0, True, faults={"air": "gone"})),
        wire.Command("d1", 1, 2, "set", "siren", 1),
        wire.Desired("d1", models={"health": ModelOrder(Candidate("a" * 64, 9, 1, {"a": "b"}, 10))}),
        wire.Fetch("a" * 64, 0, 4096),
        wire.Piece("a" * 64, 4096, b"content"),
    ]
    return [wire.encode(message) for message in messages]


def serial_frames(data):
    for framing, driver in ((PLANTOWER, Pms5003), (NOVA, Sds011), (WINSEN, Mhz19)):
        sensor, frames = driver(driver="any", port="/dev/null"), Frames(framing)
        for frame in frames.push(data[:7]) + frames.push(data[7:]):
            assert len(sensor.decode(frame)) == len(sensor.channels())
    reader, fixes = FieldReader(["co2", "t"]), Fixes()
    for line in data.splitlines():
        assert all(
            isinstance(value, float)
            for value in reader.place(reader.parse(line.decode(errors="replace"))).values()
        )
        checksum = np.bitwise_xor.reduce(np.frombuffer(line, np.uint8))
        list(fixes.push(b"$%s*%02X\r\n" % (line, checksum)))
    list(fixes.flush())


def rules(data):
    with suppress(SixcError):
        expression = parse(data.decode(errors="replace"), lambda _: ("idle", "busy"))
        for value in (0.0, -2.5, 1e308, np.inf, np.nan):
            assert isinstance(expression.evaluate(dict.fromkeys(expression.channels, value)), float | int)


def sources(data):
    topic, _, payload = data.partition(b" ")
    for settings in _SOURCES:
        with suppress(SixcError):
            if route := format_for(settings).route(topic.decode(errors="replace")):
                route.read(payload)


def model_metadata(data):
    """As a file, and as the metadata of a sound network."""
    with suppress(SixcError):
        container.read_metadata(data)
    with suppress(SixcError), np.errstate(all="ignore"):
        model = Model(container.attach_metadata(_model(), data))
        model.stream().push(np.arange(40) * SECOND, np.ones((len(model.inputs), 40)))


SEEDS = {
    wire_messages: _wire_seeds,
    serial_frames: lambda: [
        bytes.fromhex("424d001c000500080009000500080009038400fa002800040001000000000285ff860260410000 00d7"),
        b'co2=612,t=21.5\nco2;t\n612;21,5\n{"co2": 612, "t": {"x": true}}\n',
        b"GPGGA,123519,4807.038,N,01131.000,E,1,08,0.9,545.4,M,46.9,M,,\n"
        b"GPRMC,123520,A,4807.038,N,01131.000,E,022.4,084.4,230394,003.1,W\n",
    ],
    rules: lambda: [b"2 < air.t <= 8 and not (door or max(a, -1e3) / pow(b, 2) != 1)", b"m.label == 'busy'"],
    sources: lambda: [
        b'tele/plug/SENSOR {"Time":"2026-03-01T08:15:00","DS18B20-1":{"Temperature":3.4},"TempUnit":"F"}',
        b'zigbee2mqtt/hall {"temperature":4.2,"contact":true}',
        b'zigbee2mqtt/hall/availability {"state":"online"}',
        b"node/sensor/level/state 4.20",
        b'homeassistant/sensor/node/level/config {"stat_t":"node/sensor/level/state","unit_of_meas":"m"}',
        b'ht/events/rpc {"method":"NotifyStatus","params":{"ts":1772352900.5,"temperature:0":{"tC":4.2}}}',
        b's/tank {"at":"2026-03-01T08:15:00Z","a":{"b":1},"c":[2]}',
        b'any/tank [{"level":1},{"level":2}]',
    ],
    model_metadata: lambda: [container.read_metadata(_model()), _model()],
}
TARGETS = {target.__name__: target for target in SEEDS}
FINDINGS = Path(__file__).with_name("findings")
"""Inputs that once broke a target, as TARGET-WHAT."""
