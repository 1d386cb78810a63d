import fcntl
import json
import os
from math import isnan

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sixc_core.errors import ConfigError
from sixc_core.protocol.wire import ConfigLayer
from sixc_device.drivers.lines import MAX_LINE_BYTES, FieldReader, Lines, parse_line

from support.waiting import wait_for


def keep_sending(rig, terminal, line, channel, count=1):
    """A port drops what came before it was opened."""
    wait_for(lambda: terminal.send(line) or len(rig.sent(channel)) >= count)


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        ("co2=612 count=3", {"co2": 612, "count": 3}),
        ("co2=612,count=3", {"co2": 612, "count": 3}),
        ("t=21,5;h=40", {"t": 21.5, "h": 40}),
        ("Temp: -4.5C, Humidity: 40%", {"temp": -4.5, "humidity": 40}),
        ("pm2.5=1e2&door=ON&name=kitchen", {"pm2_5": 100, "door": 1}),
        ('{"t": 21.5, "ok": true, "air": {"CO2": "600"}, "id": "x"}', {"t": 21.5, "ok": 1, "air_co2": 600}),
        ("1.5,2,-3", [1.5, 2, -3]),
        ("1,5;2,25", [1.5, 2.25]),
        ("1\t2", [1, 2]),
        (" 1  2 ", [1, 2]),
        ("42", [42]),
        ("temperature,humidity", []),
        ("Booting v1.2", []),
        ("t=21.5.3", {}),
        ("p=1,013.2 xyz=1,2,3 t=1", {"t": 1}),
        ("t=2\x001.5", []),
        ("t=2\ufffd1.5", []),
        ('{"t": 21', []),
        pytest.param('{"a":' * 2000, [], id="nested"),
    ],
)
def test_line_forms(line, fields):
    assert parse_line(line) == fields


@pytest.mark.parametrize("line", ["1,,2", "1,nan,2", "1,1e999,2", "a=1 b=nan", '{"a": 1, "b": null}'])
def test_missing_value_is_nan_and_not_zero(line):
    fields = parse_line(line)
    assert isnan(fields[1 if isinstance(fields, list) else "b"])


@given(
    st.dictionaries(st.from_regex(r"[a-z][a-z0-9]{0,5}", fullmatch=True), st.floats(-1e30, 1e30), min_size=1)
)
def test_values_come_back_exactly_in_each_form(values):
    assert parse_line(json.dumps(values)) == values
    assert parse_line(",".join(f"{key}={value!r}" for key, value in values.items())) == values
    assert parse_line(",".join(map(repr, values.values()))) == list(values.values())


@given(st.text(max_size=40) | st.text('{}[]":=,;. 1e-a', max_size=40))
def test_any_text_parses_without_error(text):
    assert isinstance(parse_line(text), dict | list)


def test_csv_goes_by_position_until_a_header_names_the_columns():
    reader = FieldReader(["t", "h"])
    lines = ["1,2", "1,2,", "1,2,3", "millis,H,T", "9,2,1", "1,2"]
    both = {0: 1, 1: 2}
    assert [reader.place(reader.parse(line)) for line in lines] == [both, both, {}, {}, both, {}]


def test_lines_survive_any_split_and_an_endless_line_is_dropped():
    stream = b"a=1\r\nb=2\n" + b"9" * (MAX_LINE_BYTES + 9) + b"\rc=3\nrest"
    for size in (1, 2, 3, 7, 1000, 10_000):
        lines = Lines()
        pieces = (stream[at : at + size] for at in range(0, len(stream), size))
        assert [line for piece in pieces for line in lines.push(piece)] == [b"a=1", b"b=2", b"c=3"]


def test_line_with_some_fields_leaves_the_others_known(rig, terminal):
    rig.start(f"""
        sensors.meter = {{ driver = "serial", port = "{terminal.path}", fields = ["CO2", "count"] }}
        rules.stuffy = {{ when = "meter.co2 > 1000", interlock = true, alert = "warning" }}
    """)
    keep_sending(rig, terminal, b"co2=600 count=1\r\n", "meter.count")
    terminal.send(b"hello\ncount=2\n700,3\n1,2,3\ncount=4\n")
    wait_for(lambda: rig.sent("meter.count")[-3:] == [2, 3, 4])
    assert set(rig.sent("meter.co2")) == {600, 700}
    assert not rig.alerts()


def test_config_without_fields_is_told_which_to_list(rig, terminal):
    rig.start(f'sensors.meter = {{ driver = "serial", port = "{terminal.path}" }}')
    wait_for(lambda: terminal.send(b"co2=600 count=1\n") or rig.pipeline.faults)
    assert 'set fields = ["co2", "count"]' in rig.fault("meter")


def test_wrong_baud_is_suspected(rig, terminal):
    rig.start(f'sensors.meter = {{ driver = "serial", port = "{terminal.path}" }}')
    wait_for(lambda: terminal.send(b"\xf8\x80x\n" * 30) or rig.pipeline.faults)
    assert "is `baud` right?" in rig.fault("meter")


def test_port_is_held_exclusively_and_reopened_after_a_replug(rig, terminal):
    rig.start(f'sensors.scale = {{ driver = "serial", port = "{terminal.path}" }}')
    keep_sending(rig, terminal, b"1\n", "scale")
    with pytest.raises(BlockingIOError):
        fcntl.flock(terminal.slave, fcntl.LOCK_EX | fcntl.LOCK_NB)
    terminal.unplug()
    wait_for(lambda: "plug it in" in rig.pipeline.faults.get("scale", ""))
    spare = os.openpty()  # so that it comes back under another number
    terminal.plug()
    wait_for(lambda: terminal.send(b"2\n") or 2 in rig.sent("scale"))
    assert not rig.pipeline.faults
    for descriptor in spare:
        os.close(descriptor)


def test_port_in_use_is_explained(rig, terminal):
    fcntl.flock(terminal.slave, fcntl.LOCK_EX)
    rig.start(f'sensors.scale = {{ driver = "serial", port = "{terminal.path}" }}')
    assert "is in use" in rig.fault("scale")


def test_silence_is_a_fault(rig, terminal, caplog):
    rig.start(f'sensors.scale = {{ driver = "serial", port = "{terminal.path}", stale_after = "200ms" }}')
    assert rig.fault("scale")
    assert "no reading for 200 ms" in caplog.messages[0]  # the next try may find the port still open


@pytest.mark.parametrize(
    "port",
    [
        "/etc/passwd",
        "/dev/sda",
        "/dev/tty1",
        "/dev/serial/by-id/../../sda",
        "/dev/serial/by-id/..",
        "spy://x",
    ],
)
def test_cloud_can_name_only_serial_ports(rig, port):
    local = 'sensors.meter = { driver = "serial", port = "/dev/ttyUSB0" }'
    assert rig.load(local, [ConfigLayer("site", 'sensors.meter.port = "/dev/serial/by-id/usb-FTDI_A1-if00"')])
    with pytest.raises(ConfigError, match=r"cannot name|not a serial port"):
        rig.load(local, [ConfigLayer("site", f'sensors.meter.port = "{port}"')])
