"""Dust, CO2 and satellite receivers, against what real ones were recorded to send."""

import csv
import os
import random
import select
from math import isnan

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sixc_device.drivers import air_quality, find_driver
from sixc_device.drivers.air_quality import Frames
from sixc_device.drivers.nmea import Fixes

from support.waiting import wait_for

DUST = ["pm01", "pm25", "pm10"]
CAPTURES = {
    "PMSx003": ("pms5003", {}, DUST),
    "PMS3003": ("pms5003", {}, DUST),
    "PMS5003T": ("pms5003", {"climate": True}, [*DUST, "temp", "rhum"]),
    "SDS01x": ("sds011", {}, ["pm25", "pm10"]),
    "MHZ19B": ("mhz19", {}, ["CO2"]),
}
LOGS = ["mt3339", "neo-m8n", "quectel-l76k-nmea"]
CO2_FRAME = bytes.fromhex("ff 86 02 60 41 00 00 00 d7")


def table(file):
    with file.open() as stream:
        return list(csv.DictReader(stream, skipinitialspace=True))


def splits(stream):
    yield [stream[at : at + 1] for at in range(len(stream))]
    for at in range(len(stream)):
        yield [stream[:at], stream[at:]]


@pytest.mark.parametrize("model", CAPTURES)
def test_frames_decode_to_the_recorded_values_at_any_split_and_amid_noise(recordings, model):
    driver, settings, columns = CAPTURES[model]
    sensor = find_driver(driver)(driver=driver, port="/dev/null", **settings)
    folder, noise = recordings / "serial/pms", random.Random(model)
    frames = [bytes.fromhex(row["hex"]) for row in table(folder / "data.csv") if row["sensor"] == model]
    expected = [[float(row[column]) for column in columns] for row in table(folder / f"{model}.csv")]
    noisy = b"".join(noise.randbytes(9) + frame[: noise.randrange(7)] + frame for frame in frames)
    assert len(expected) == 10
    for pieces in (*splits(b"".join(frames)), *splits(noisy)):
        finder = Frames(sensor.framing)
        assert [list(sensor.decode(frame)) for piece in pieces for frame in finder.push(piece)] == expected


def test_frame_with_any_bit_flipped_is_dropped():
    for bit in range(8 * len(CO2_FRAME)):
        damaged = (int.from_bytes(CO2_FRAME) ^ 1 << bit).to_bytes(len(CO2_FRAME))
        assert Frames(air_quality.WINSEN).push(damaged + CO2_FRAME) == [CO2_FRAME]


@pytest.mark.parametrize(
    ("driver", "asked", "frame", "expected"),
    [
        ("mhz19", "ff0179000000000086 ff0186000000000079", CO2_FRAME.hex(), {"co2": 608}),
        (
            "sds011",
            "aab404000000000000000000000000ffff02ab",
            "aac0d4043a0aa1601dab",
            {"pm2_5": 123.6, "pm10": 261.8},
        ),
        (
            "pms5003",
            "424de400010174 424de100010171",
            "424d001c 000500080009 000500080009 038400fa0028000400010000 0000 0285",
            {"pm1": 5, "pm2_5": 8, "pm10": 9},
        ),
    ],
)
def test_sensor_is_asked_and_read_on_a_port(rig, terminal, driver, asked, frame, expected):
    rig.start(f'sensors.air = {{ driver = "{driver}", port = "{terminal.path}", warmup = 0 }}')
    heard = bytearray()

    def answer():
        if select.select([terminal.master], [], [], 0)[0]:
            heard.extend(os.read(terminal.master, 100))
        if heard.endswith(bytes.fromhex(asked)):
            terminal.send(b"\xff" + bytes.fromhex(frame))
        return rig.sent(f"air.{next(iter(expected))}")

    wait_for(answer)
    assert rig.first("air") == expected


def test_sensor_that_comes_back_warms_up_before_it_is_believed(rig, terminal, monkeypatch):
    monkeypatch.setattr(air_quality.FramedSensor, "patience_s", 0.1)
    rig.start(f'sensors.air = {{ driver = "mhz19", port = "{terminal.path}" }}')
    assert "no mhz19 answers" in rig.fault("air")
    wait_for(lambda: terminal.send(CO2_FRAME) or rig.sent("air.co2"))
    assert isnan(rig.sent("air.co2")[0])


def positions_in(log):
    """Straight from the GGA sentences' fields."""

    def degrees(text, side):
        whole, minutes = divmod(float(text), 100)
        return (whole + minutes / 60) * (-1 if side in "SW" else 1)

    rows = [line.split(",") for line in log.decode().splitlines() if line[3:6] == "GGA"]
    return [(degrees(*row[2:4]), degrees(*row[4:6]), float(row[9]), float(row[7])) for row in rows]


def fixes_in(pieces):
    fixes = Fixes()
    return [fix for piece in pieces for fix in fixes.push(piece)] + list(fixes.flush())


@pytest.mark.parametrize("name", LOGS)
def test_nmea_logs_decode_whole_at_any_split_and_amid_noise(recordings, name):
    log, noise = (recordings / f"serial/nmea/{name}.log").read_bytes(), random.Random(name)
    fixes = fixes_in([log])
    got = [(f["latitude"], f["longitude"], f["altitude"], f["satellites"]) for f in fixes if "altitude" in f]
    assert len(got) > 10
    assert got == [pytest.approx(row, abs=1e-8) for row in positions_in(log)]
    assert sum("speed" in fix and "altitude" in fix for fix in fixes) >= len(got) - 1
    expected = repr(fixes)
    assert repr(fixes_in(log[at : at + 1] for at in range(len(log)))) == expected
    noisy = [
        noise.randbytes(12) + line[: noise.randrange(30)] + line for line in log.splitlines(keepends=True)
    ]
    assert repr(fixes_in(noisy)) == expected


def sentence(body):
    checksum = 0
    for byte in body.encode():
        checksum ^= byte
    return f"${body}*{checksum:02X}\r\n".encode()


@given(
    st.sampled_from(["GGA", "RMC"]),
    st.lists(st.sampled_from(["", "A", "1", "N", "4404.13", "-", "."]), max_size=15),
)
def test_odd_sentences_raise_nothing(kind, fields):
    assert len(fixes_in([sentence(",".join([f"GP{kind}", *fields]))])) <= 1


def test_gps_on_a_port_and_without_a_fix(rig, terminal):
    rig.start(f'sensors.gps = {{ driver = "nmea", port = "{terminal.path}" }}')
    gga = "GPGGA,202640.000,4404.1306,N,12118.8515,W,{},10,0.98,1127.7,M,-19.6,M,,"
    rmc = "GPRMC,202640.000,{},4404.1306,N,12118.8515,W,10.0,225.97,130415,,,D"
    wait_for(
        lambda: terminal.send(sentence(gga.format(1)) + sentence(rmc.format("A"))) or rig.sent("gps.speed")
    )
    assert rig.first("gps") == {
        "latitude": 44.06884333, "longitude": -121.31419167, "altitude": 1127.7,
        "speed": 18.52, "course": 225.97, "satellites": 10, "hdop": 0.98,
    }  # fmt: skip
    terminal.send(sentence(gga.format(0)) + sentence(rmc.format("V")))
    wait_for(lambda: isnan(rig.sent("gps.latitude")[-1]))
    assert rig.sent("gps.satellites")[-1] == 10
