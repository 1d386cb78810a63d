"""Calibration, valid ranges, report on change, derived channels, summaries and captures."""

from math import isnan, nan, sqrt

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sixc_core.data.durations import SECOND
from sixc_core.errors import ConfigError
from sixc_core.protocol.wire import Command
from sixc_core.rules.arrays import parse_for_arrays
from sixc_core.rules.expression import parse
from sixc_models.training import Recording, train_anomaly

AIR = '[sensors.air]\ndriver = "sht4x"\nevery = "1s"\n'
VIB = '[sensors.vib]\ndriver = "adxl345"\n'


def seconds(rig, count):
    return rig.pipeline.ticks() + SECOND * np.arange(count)


def shake(rig, start_s, length_s, x=lambda t: 0 * t):
    """In tenths of a second, as the driver delivers."""
    for tenth in range(round(10 * start_s), round(10 * (start_s + length_s))):
        rows = 80 * tenth + np.arange(80)
        rig.give("vib", rows * 1_250_000, x(rows / 800), 0 * rows, 1 + 0 * rows)


def raw_seconds(rig):
    times = [time for time, _ in rig.rows("vib.x")]
    assert len(times) == len(set(times))
    return sorted({time // SECOND for time in times})


def test_calibration_applies_per_channel_and_leaves_others_bit_for_bit(rig):
    rig.apply(AIR + 'channels.temperature = { scale = 1.8, offset = 32, unit = "°F" }')
    rig.give("air", seconds(rig, 3), [20.1, -40, nan], [-0.0, 0.1 + 0.2, 1e300])
    assert repr(rig.sent("air.temperature")) == "[68.18, -40.0, nan]"
    assert repr(rig.sent("air.humidity")) == repr([-0.0, 0.1 + 0.2, 1e300])
    assert [channel.unit for channel in rig.plan.channels.values()] == ["°F", "%"]


def test_curve_runs_through_its_points_and_past_its_ends(rig):
    rig.apply(AIR + "calibration = [[20, 30], [0, 0], [10, 10]]\nchannels.humidity.offset = 1")
    rig.give("air", seconds(rig, 5), [-5, 0, 10, 15, 30], [5] * 5)
    assert rig.sent("air.temperature") == [-5, 0, 10, 20, 50]
    assert rig.sent("air.humidity")[0] == 6


def test_invalid_value_is_missing_fires_no_rule_and_a_run_is_a_fault(rig):
    rule = '[rules.hot]\nwhen = "air.temperature > 50"\nalert = "critical"'
    rig.apply(AIR + f"channels.temperature = {{ scale = 10, valid = [-40, 60] }}\n{rule}")
    times = iter(seconds(rig, 9))
    for value in (2, 85, 85, 2, 85, 85):
        rig.give("air", [next(times)], [value], [50])
    assert repr(rig.sent("air.temperature")) == "[20.0, nan, nan, 20.0, nan, nan]"
    assert not rig.alerts()
    rig.give("air", [next(times)], [85], [50])
    assert rig.pipeline.faults == {"air": "air.temperature reads 850, outside its valid range of -40 to 60"}
    rig.give("air", [next(times)], [2], [50])
    assert rig.alerts() == [("sensor:air", True), ("sensor:air", False)]


def test_on_change_sends_news_gaps_and_heartbeats_while_rules_see_everything(rig):
    rule = '[rules.warm]\nwhen = "air.temperature > 20.02"\nalert = "info"'
    rig.apply(AIR + f'channels.temperature = {{ on_change = 0.1, heartbeat = "4s" }}\n{rule}')
    values = [20, 20.05, 20.1, 20.1, nan, nan, 20.1, 20.1, 20.1, 20.1, 20.1]
    times = seconds(rig, len(values))
    rig.give("air", times[:2], values[:2], [50] * 2)
    assert rig.alerts() == [("warm", True)]
    rig.give("air", times[2:], values[2:], [50] * 9)
    assert [(time - times[0]) // SECOND for time, _ in rig.rows("air.temperature")] == [0, 2, 4, 6, 10]
    assert len(rig.sent("air.humidity")) == len(values)
    sent = next(
        batch.layout.channels[0] for batch, _ in rig.batches if "air.temperature" in batch.layout.names
    )
    assert (sent.period_ns, sent.stale_after_ns) == (0, 9 * SECOND)


def test_value_after_a_fault_is_sent_even_if_unchanged(rig):
    rig.apply(AIR + "on_change = true")
    times = seconds(rig, 3)
    rig.give("air", times[:2], [1, 1], [1, 1])
    rig.pipeline.fail(rig.plan.sensors["air"], "gone")
    rig.give("air", times[2:], [1], [1])
    assert rig.sent("air.humidity") == [1, 1]


def test_derived_channel_of_two_sensors_has_one_row_a_period_and_goes_missing_with_them(rig):
    rig.apply(f"""{AIR}
        [sensors.out]
        driver = "ds18b20"
        every = "1s"
        [derived]
        gap = {{ value = "air.temperature - out", unit = "K" }}
        twice.value = "2 * gap"
    """)
    times = seconds(rig, 12)
    for step, time in enumerate(times):
        rig.give("air", [time], [20 + step], [50])
        if step < 3:
            rig.give("out", [time], [-step])
    assert rig.sent("twice")[:3] == [40, 44, 48]
    assert [time for time, _ in rig.rows("gap")[:3]] == list(times[:3])
    assert isnan(rig.sent("gap")[-1])


def test_derived_channel_goes_stale_with_a_field_that_a_serial_line_no_longer_has(rig):
    rig.apply("""
        sensors.uno = { driver = "serial", port = "/dev/ttyACM0", fields = ["probe", "uptime"] }
        derived.water.value = "uno.probe / 10"
        outputs.heater.pin = 17
        rules.heat = { when = "water < 60", set = { heater = true } }
    """)
    now = rig.pipeline.ticks()
    rig.give("uno", [now], [200], [1])
    rig.pipeline.ticks = lambda: now + 61 * SECOND
    rig.pipeline.tick()
    assert rig.sent("heater") == [0, 1, 0]


def test_failed_sensor_is_listed_with_what_is_derived_from_it_until_it_reads_again(rig):
    rig.apply(f'{AIR}\n[derived.twice]\nvalue = "2 * air.humidity"')
    rig.pipeline.fail(rig.plan.sensors["air"], "gone")
    assert rig.pipeline.lost_channels() == ("air.humidity", "air.temperature", "twice")
    rig.give("air", seconds(rig, 1), [20], [50])
    assert rig.pipeline.lost_channels() == ()


def test_derived_channel_follows_a_contact_across_a_new_config_and_fails_with_it(rig):
    toml = f"""{AIR}
        [sensors.door]
        driver = "gpio"
        pin = 27
        [derived.loss]
        value = "air.temperature * door"
        [rules.guard]
        when = "loss > 100"
        interlock = true
        alert = "warning"
    """
    rig.apply(toml)
    times = seconds(rig, 3)
    rig.give("air", times[:1], [20], [50])
    rig.give("door", times[1:2], [1])
    rig.apply('flush = "2s"\n' + toml)
    rig.give("air", times[2:], [21], [50])
    assert rig.sent("loss") == [20, 21]
    rig.pipeline.fail(rig.plan.sensors["door"], "gone")
    assert ("guard", True) in rig.alerts()


SIGNS = st.sampled_from(["+", "-", "*", "/", "<", "==", "and", "or"])
EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "b", "0", "2", "true"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, SIGNS, inner)
        | st.builds("({}({}))".format, st.sampled_from(["not ", "-", "abs", "sqrt", "log"]), inner)
        | st.builds("{}({}, {})".format, st.sampled_from(["min", "max", "pow"]), inner, inner)
    ),
    max_leaves=5,
)


@given(EXPRESSIONS)
def test_columns_give_what_rules_compute_row_by_row(text):
    a, b = (grid.ravel() for grid in np.meshgrid(*[[nan, -1.5, 0, 1, 3]] * 2))
    expected = [parse(text).evaluate({"a": x, "b": y}) for x, y in zip(a.tolist(), b.tolist(), strict=True)]
    got = parse_for_arrays(text, lambda _: ())[0]({"a": a, "b": b})
    np.testing.assert_allclose(np.broadcast_to(got, a.shape), expected, rtol=1e-12)


def test_summaries_measure_two_tones_and_no_raw_sample_is_sent(rig):
    rig.apply(VIB + '[derived.size]\nvalue = "sqrt(vib.x * vib.x + vib.z * vib.z)"')
    shake(rig, 0, 3, lambda t: 0.5 + 2 * np.cos(2 * np.pi * 50 * t) + np.cos(2 * np.pi * 200 * t))
    expected = {"mean": 0.5, "rms": sqrt(2.5), "peak": 3, "10_100hz": sqrt(2), "100_400hz": sqrt(0.5)}
    for part, value in expected.items():
        assert rig.sent(f"vib.x_{part}") == pytest.approx([value] * 3, rel=1e-3)
    assert (rig.sent("vib.z_rms"), rig.sent("vib.sample_rate")) == ([0] * 3, [800] * 3)
    assert len(rig.sent("size.rms")) == 3
    assert not rig.sent("vib.x") + rig.sent("size")


def test_raw_samples_go_on_request_and_around_an_alert(rig):
    rig.apply(VIB + '[rules.shaking]\nwhen = "vib.x_rms > 1"\nalert = "warning"')
    shake(rig, 0, 10)
    rig.pipeline.execute(Command("", 1, 0, "capture", "vib"))
    shake(rig, 10, 10)
    assert raw_seconds(rig) == [8, 9, 10, 11, 12]
    shake(rig, 20, 10, lambda t: 3 * np.sin(300 * t))
    assert raw_seconds(rig)[5:] == [19, 20, 21, 22, 23]
    with pytest.raises(ConfigError, match="no fast sensor 'vob' to capture; did you mean 'vib'"):
        rig.pipeline.execute(Command("", 2, 0, "capture", "vob"))


def test_raw_samples_go_on_a_schedule_and_not_for_alerts_if_so_set(rig):
    rule = '[rules.level]\nwhen = "vib.z_mean > 0"\nfor = "4s"\nalert = "info"'
    rig.apply(VIB + f'raw = "request"\nraw_every = "10s"\nraw_length = "500ms"\n{rule}')
    shake(rig, 0, 22)
    assert raw_seconds(rig) == [0, 9, 10, 19, 20]


def test_model_sees_calibrated_samples_and_no_window_across_a_gap(rig, tmp_path):
    def hum(t):
        return np.sin(2 * np.pi * 50 * t) + np.random.default_rng(int(800 * t[0])).normal(0, 0.1, len(t))

    rows = np.arange(16_000)
    train_anomaly([Recording(("x",), rows * 1_250_000, 10 * hum(rows / 800)[None])]).save(
        tmp_path / "m.tflite"
    )
    rig.apply(VIB + 'scale = 10\n[models.health]\nfile = "m.tflite"\nsensor = "vib"')
    shake(rig, 0, 2, hum)
    rig.give("vib", [2 * SECOND], [nan], [nan], [nan])
    shake(rig, 2, 2, lambda t: hum(t + 0.01))
    window_ns = rig.plan.detectors["health"].model.window * 1_250_000
    times = [time - 2 * SECOND for time, _ in rig.rows("health.anomaly")]
    assert min(times) < 0 < max(times)
    assert not [time for time in times if 0 <= time < window_ns - 1_250_000]
    assert not any(rig.sent("health.anomaly"))


def test_fast_replay_is_sent_as_it_is(rig, tmp_path):
    (tmp_path / "fast.csv").write_text("x\n" + "".join(f"{n / 7!r}\n" for n in range(2000)))
    rig.start('sensors.it = { driver = "replay", file = "fast.csv", rate = 1000, speed = "max" }')
    assert rig.wait("it.x", 2000) == [n / 7 for n in range(2000)]


def test_replay_with_times_that_cannot_be_stored_is_refused(rig, tmp_path):
    (tmp_path / "late.csv").write_text("time,x\n2200-01-01 00:00,1\n2200-01-01 00:01,2\n")
    with pytest.raises(ConfigError, match=r"sensors\.it"):
        rig.load('sensors.it = { driver = "replay", file = "late.csv" }')
    assert rig.load('sensors.it = { driver = "replay", file = "late.csv", timestamps = "now" }')


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        (AIR + "channels.temprature.offset = 1", "channels.temprature: no such channel; did you mean"),
        (AIR + "valid = [5, 1]", "lowest first"),
        (AIR + "scale = nan", "finite"),
        (AIR + "channels.humidity.calibration = [[1, 2], [1, 3]]", "channels.humidity: `calibration` needs"),
        (AIR + "bands = [[1, 2]]", "go with summaries"),
        (AIR + 'summary = "1s"', "must span 2 to"),
        (VIB + "bands = [[10, 500]]", "half the rate: 400 Hz"),
        (VIB + "bands = [[10, 20], [10, 20]]", "twice"),
        (VIB + "on_change = 1", "does not go with summaries"),
        (VIB + 'raw_length = "1d"', "at most"),
        (AIR + '[derived.a]\nvalue = "a + 1"', "derived.a.value: 'a' is no sensor's channel"),
        (AIR + '[derived.a]\nvalue = "1"', "names no channel"),
        (AIR + '[derived.air]\nvalue = "air.humidity"', "is taken"),
    ],
)
def test_wrong_config_is_explained(rig, toml, message):
    with pytest.raises(ConfigError, match=message):
        rig.load(toml)
