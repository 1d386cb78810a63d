from math import isnan

import numpy as np
import pytest

from sixc_core.data.durations import SECOND
from sixc_core.protocol.parcel import Lane
from sixc_device.drivers.adxl345 import _Assembler

from support.buses import Adxl345
from support.waiting import wait_for

# A busy test machine is no real-time system. The benchmark runs with the true depth.
DEEP = 10**6


def counting(n):
    return n % 4000, -(n % 7), 256


@pytest.mark.parametrize(("place", "settings"), [(0x53, "rate = 800"), ("0.1", 'rate = 3200, spi = "0.1"')])
def test_every_sample_arrives_once_and_in_order(rig, buses, place, settings):
    buses.chips[place] = chip = Adxl345(counting, depth=DEEP)
    rig.start(f'sensors.vib = {{ driver = "adxl345", raw = "always", summary = "100ms", {settings} }}')
    x = rig.wait("vib.x", 500)[:500]
    assert x == [n / 256 for n in range(500)]
    assert rig.sent("vib.y")[:3] == [0, -1 / 256, -2 / 256]
    assert rig.wait("vib.z_mean")[0] == 1
    assert chip.bytes[0x2C] == (0x0D if place == 0x53 else 0x0F)
    lanes = {batch.layout.names[0]: lane for batch, lane in rig.batches}
    assert lanes == {"vib.x": Lane.BULK, "vib.x_mean": Lane.LIVE}
    rig.sensors.keep_only({})
    assert chip.bytes[0x2D] == 0


def test_overrun_leaves_a_marked_gap_that_no_summary_spans(rig, buses, caplog):
    clock = [0.0]
    buses.chips[0x53] = chip = Adxl345(lambda n: (n, 0, 0), clock=lambda: clock[0])
    rig.start('sensors.vib = { driver = "adxl345", raw = "always", summary = "10ms", stale_after = "1m" }')
    wait_for(lambda: chip.bytes[0x2D])
    for samples in (20, 100, 20):
        clock[0] += (samples + 0.01) / 800
        wait_for(lambda: chip.taken == int(clock[0] * 800) and not chip.fifo)
    x = [value * 256 for value in rig.wait("vib.x", 73)]
    assert x[:20] + x[21:] == [*range(20), *range(88, 140)]
    assert isnan(x[20])
    assert set(rig.sent("vib.x_peak")) == {0.01367}  # 3.5 counts, as in any eight samples in a row
    assert "lost samples" in caplog.text


@pytest.mark.parametrize("place", [0x53, "0.0"])
def test_chip_that_is_replugged_is_set_up_again(rig, buses, place):
    buses.chips[place] = Adxl345(counting, depth=DEEP)
    spi = ', spi = "0.0"' * (place == "0.0")
    rig.start(f'sensors.vib = {{ driver = "adxl345", rate = 100, raw = "always"{spi} }}')
    rig.wait("vib.x")
    buses.chips[place] = Adxl345(lambda n: (512, 0, 0), depth=DEEP)
    wait_for(lambda: rig.sent("vib.x")[-1] == 2)
    assert rig.alerts() == [("sensor:vib", True), ("sensor:vib", False)]


def test_bus_too_slow_for_the_rate_is_explained(rig, buses):
    (node := buses.sys / "bus/i2c/devices/i2c-1/of_node").mkdir(parents=True)
    (node / "clock-frequency").write_bytes((100_000).to_bytes(4))
    rig.start('sensors.vib.driver = "adxl345"')
    assert "i2c_arm_baudrate=400000" in rig.fault("vib")


def test_empty_spi_bus_is_explained(rig):
    rig.start('sensors.vib = { driver = "adxl345", spi = "0.0" }')
    assert "no ADXL345 answers" in rig.fault("vib")


def test_times_follow_the_chips_real_rate_and_ignore_jitter():
    class Feed:
        times = []

        def emit(self, times, values):
            self.times += times.tolist()

    assembler, jitter = _Assembler(800, Feed()), np.random.default_rng(1)
    period_ns = SECOND / 776
    for step in range(1, 3001):
        seen = SECOND + round(step * 80 * period_ns + jitter.uniform(0, period_ns))
        assembler.deliver([(seen, bytes.fromhex("800b 0000 0000 0001") * 80)])
    times = np.array(Feed.times)
    errors = times - (SECOND + np.arange(1, len(times) + 1) * period_ns)
    assert (np.diff(times) > 0).all()
    assert np.abs(errors).max() < SECOND / 25
    assert np.abs(errors[8000:]).max() < 2 * period_ns
    assert np.abs(np.diff(times[8000:]) / period_ns - 1).max() < 0.005
