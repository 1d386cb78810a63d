"""Payloads and settings, with no broker."""

import json
import re
from contextlib import suppress
from math import isnan
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sixc_core.data import config
from sixc_core.data.batch import Channel
from sixc_core.data.names import check_machine_name
from sixc_core.errors import ConfigError, DataError
from sixc_core.rules.expression import parse
from sixc_gateway.publishing.home_assistant import Description
from sixc_gateway.publishing.topics import Topics
from sixc_gateway.services import load_settings
from sixc_gateway.settings import GatewaySettings, SourceSettings
from sixc_gateway.sources.formats import format_for
from sixc_gateway.sources.found_device import FoundDevice, FoundState, device_name

TOPICS = {
    "tasmota": ["tele/a/SENSOR", "tele/a/STATE", "tele/a/LWT", "stat/a/POWER1"],
    "zigbee2mqtt": ["zigbee2mqtt/a", "zigbee2mqtt/a/availability"],
    "esphome": ["a/sensor/b/state", "homeassistant/sensor/a/b/config"],
    "shelly": ["a/events/rpc", "a/status/em:0", "shellies/a/sensor/lux"],
}
KEYS = st.text(max_size=6) | st.sampled_from(
    [
        "ts",
        "state",
        "params",
        "method",
        "switch:0",
        "tC",
        "TempUnit",
        "voltage",
        "stat_t",
        "unit_of_meas",
        "0",
    ]
)
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=6)
LEAVES |= st.sampled_from(["NotifyStatus", "ON", "²", 10**400, 1772352900, "2026-03-01", "9999-01-01"])
CONTENT = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=8)


def read(topic, payload, /, **settings):
    """The batches that one message gives, as (time, {channel: (value, unit)})."""
    source = SourceSettings(**settings)
    device = FoundDevice("s1", FoundState("a"), source, 10**9, 0)
    route = format_for(source).route(topic)
    for time, record in route.read(payload if isinstance(payload, bytes) else json.dumps(payload).encode()):
        device.add(time or 0, record)
    return [
        (
            time,
            {each.name: (value, each.unit) for each, value in zip(batch.layout.channels, row, strict=True)},
        )
        for batch in device.batches()
        for time, row in zip(batch.times.tolist(), batch.values.T.tolist(), strict=True)
    ]


def mapped(payload, **settings):
    return read("a/b", payload, format="json", **{"topic": "{device}/b"} | settings)


@given(st.binary(max_size=30) | CONTENT)
def test_any_payload_is_read_or_refused_and_gives_names_that_a_rule_can_use(payload):
    jobs = [(topic, {"format": name}) for name, topics in TOPICS.items() for topic in topics]
    for more in ({}, {"time": "ts"}, {"fields": {"x": "params.0"}}):
        jobs.append(("a/b", {"format": "json", "topic": "{device}/{channel}", **more}))
    for topic, settings in jobs:
        with suppress(DataError, OverflowError):
            for _, row in read(topic, payload, **settings):
                assert all(parse(name).channels == {name} for name in row)


@given(st.text(max_size=100))
def test_any_spelling_gives_a_valid_device_name_or_none(spelling):
    assert not (name := device_name(spelling)) or check_machine_name(name)


@pytest.mark.parametrize(
    "written",
    [1772352900, 1772352900.0, 1772352900000, 1772352900000000, "1772352900", "2026-03-01T09:15+01:00"],
)
def test_time_in_any_usual_form(written):
    assert mapped({"ts": written, "x": 1}, time="ts") == [(1772352900 * 10**9, {"x": (1, "")})]


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        ({"ts": 12, "x": 1}, "clock set"),
        ({"ts": "1970-01-01T00:00:12", "x": 1}, "clock set"),
        ({"ts": "noon", "x": 1}, "ISO 8601"),
        ({"x": 1}, "no time"),
        ({"ts": 1772352900, "x": "word"}, "no number"),
        (b"[" * 100_000, "not valid JSON"),
        (b"\xff\xfe", "not a JSON object"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_bad_payload_is_refused_with_its_reason(payload, reason):
    with pytest.raises(DataError, match=reason):
        mapped(payload, time="ts")


def test_bare_values_nested_objects_and_units():
    assert mapped(b" 39.2\n", topic="{device}/{channel}", units={"b": "°F"}) == [(0, {"b": (4, "°C")})]
    ((_, row),) = mapped({"Air": {"Höhe m": 1, "on": "OFF", "id": "x1"}, "agent": {"cpu": 2}, "1st": 3})
    assert list(row) == ["air.hohe_m", "air.on", "_agent.cpu", "_1st"]


def test_failed_reading_is_a_gap_and_an_absent_one_is_none():
    rows = [row for _, row in mapped(b'[{"a": 1, "b": 2}, {"a": NaN, "b": 3}, {"b": 4}]')]
    assert (isnan(rows[1]["a"][0]), rows[2]) == (True, {"b": (4, "")})


def test_device_that_keeps_changing_its_fields_cannot_flood_the_store_with_layouts():
    device = FoundDevice("s1", FoundState("a"), SourceSettings(format="shelly"), 10**9, 0)
    for bits in range(1, 1024):
        device.add(bits, {f"c{bit}": 1.0 for bit in range(10) if bits >> bit & 1})
    batches = list(device.batches())
    assert len(batches) <= 32 + 10
    assert sum(batch.values.size for batch in batches) == 10 * 512


@pytest.mark.parametrize(
    ("channel", "wanted"),
    [
        (Channel("air.humidity", "%"), {"platform": "sensor", "device_class": "humidity"}),
        (Channel("cpu", "%"), {"unit_of_measurement": "%", "device_class": None}),
        (Channel("air.pm2_5", "µg/m³"), {"unit_of_measurement": "\u03bcg/m³", "device_class": "pm25"}),
        (Channel("energy", "kWh"), {"device_class": "energy", "state_class": "total_increasing"}),
        (Channel("health.anomaly", kind="state"), {"platform": "binary_sensor", "device_class": "problem"}),
        (Channel("mode", kind="state", labels=("a", "b")), {"options": ["a", "b"], "state_class": None}),
        (Channel("siren", kind="output"), {"platform": "binary_sensor", "command_topic": None}),
    ],
    ids=lambda each: getattr(each, "name", ""),
)
def test_home_assistant_gets_only_classes_that_fit(channel, wanted):
    config = Description("d1", "pi", Topics("site"), commands=False).config([channel], [], [])
    entity = next(iter(config["components"].values()))
    assert {key: entity.get(key) for key in wanted} == wanted


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('sources.a.format = "tasmota"', 'set broker = "mosquitto"'),
        ('sources.a.format = "tasmotta"', "did you mean 'tasmota'"),
        ('sources.a = { format = "shelly", broker = "http://x" }', "write mqtt://"),
        ('sources.a = { format = "shelly", broker = "mqtt://u:secret@x" }', "only the address"),
        ('sources.a = { format = "json", broker = "mqtt://x", topic = "a/#/b" }', "not a topic"),
        ('sources.a = { format = "json", broker = "mqtt://x", topic = "a/+" }', "sources.a: name the device"),
        ('clients.a = { password = "12345678", topics = ["a\\nuser gateway"] }', "not a topic"),
        ('clients.gateway = { password = "12345678", topics = ["#"] }', "cannot be a client's name"),
        ('clients.a = { password = { env = "SIXC_UNSET" }, topics = ["#"] }', "SIXC_UNSET is not set"),
        ('clients.a = { password = "12345678", source = "b" }', "no source 'b'"),
        ('publish = { broker = "mqtt://x", prefix = "sixc" }', "cannot be a prefix"),
        ('rules.a = { when = "door", alert = "info" }', "write DEVICE.door"),
        ('rules.a = { when = "a.b >", alert = "info" }', "rules.a.when: expected a channel"),
        ('rules.a = { when = "a.b", alert = "info", latch = true }', "put them in device.toml"),
        ('models.a = { file = "none.tflite", device = "b" }', "models.a: .*none.tflite"),
    ],
)
def test_mistake_in_the_config_is_named(tmp_path, toml, message):
    (file := tmp_path / "gateway.toml").write_text(toml)
    with pytest.raises(ConfigError, match=message):
        load_settings(file)


def test_configs_in_the_manual_are_valid(tmp_path):
    blocks = re.findall(
        r"```toml\n(.*?)```", (Path(__file__).parents[3] / "docs/gateway.md").read_text(), re.DOTALL
    )
    assert len(blocks) > 5
    for block in blocks:
        (file := tmp_path / "gateway.toml").write_text(block)
        # The model's file is not there, so only its settings can be checked.
        assert config.load(file, GatewaySettings).models or load_settings(file)
