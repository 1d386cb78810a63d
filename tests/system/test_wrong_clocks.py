"""Clocks that claim to be right and are not, on a device, its gateway and the cloud."""

from contextlib import closing

import pytest

from sixc_cloud.readings.chunks import read_channels
from sixc_cloud.readings.streams import load_streams
from sixc_core.data.durations import DAY, SECOND
from sixc_core.data.instants import EARLIEST, LATEST
from sixc_core.protocol import wire
from sixc_core.runtime.clock import HOLD_OFF_NS
from sixc_device.config.plan import load_plan
from sixc_device.drivers.pins import pin_factory

from support.chain import KEY, Chain

HOUR, YEAR = 3600 * SECOND, 365 * DAY
ERRORS = [YEAR, -YEAR, HOUR, -HOUR]


class Valve(Chain):
    def start_device(self):
        super().start_device()
        (file := self.folder / "device.toml").write_text("[outputs.valve]\npin = 17\n")
        self.pipeline = self.device._pipeline
        self.pipeline.apply(load_plan(file))

    def boot_with(self, error):
        """The device's clock is synchronised, and off by this much."""
        self.pipeline.close()
        self.device_system.is_synchronised, self.device_system.error = True, error
        self.device_system.boot_id += "+"
        self.crash_device()

    def connect(self):
        self.connect_gateway()
        self.flow(0.5)
        self.connect_device()
        self.flow(0.5)

    def measure_for(self, seconds, **links):
        for _ in range(0, seconds, 5):
            self.measure()
            self.flow(5, **links)

    def errors_s(self):
        return [round((time - self.taken[value]) / SECOND) for value, time in sorted(self.stored())]

    def command(self, number, level, valid_s=60):
        """As a cloud of the first release sends it: with nothing but its own time of day."""
        expires = self.cloud_time() + valid_s * SECOND
        command = wire.encode(wire.Command(KEY, number, expires, "set", "valve", level))
        self.deliver(self.from_cloud, command)

    def levels(self):
        with self.database.read() as connection:
            streams = [each for each in load_streams(connection) if "valve" in each.layout.names]
            times, (levels,) = read_channels(connection, streams, ["valve"], EARLIEST, LATEST)
        return list(zip(times.tolist(), levels.tolist(), strict=True))

    def is_manual(self):
        return self.pipeline.controls()[0].decided_by == "manual"


@pytest.fixture
def chain(tmp_path, monkeypatch):
    monkeypatch.setenv("GPIOZERO_PIN_FACTORY", "mock")
    pin_factory.cache_clear()
    with closing(Valve(tmp_path)) as chain:
        yield chain
        chain.pipeline.close()
    pin_factory.cache_clear()


@pytest.mark.parametrize("error", ERRORS)
@pytest.mark.parametrize("tier", ["device", "gateway"])
def test_synchronised_clock_that_is_wrong_for_a_minute_moves_no_reading(chain, tier, error):
    system = getattr(chain, f"{tier}_system")
    system.is_synchronised = True
    chain.connect()
    system.error = error
    chain.measure_for(60)
    assert ("ahead of" if error > 0 else "behind") in getattr(chain, tier).health().faults["clock"]
    system.error = 0
    chain.measure_for(65)
    assert chain.errors_s() == [0] * 25
    assert (chain.estimated_rows(), getattr(chain, tier).health().faults) == (0, {})


def test_step_that_lasts_is_followed_unless_the_clouds_clock_is_synchronised(chain):
    chain.boot_with(0)
    chain.connect()
    chain.device_system.error = HOUR
    chain.flow(HOLD_OFF_NS / SECOND + 20)
    chain.measure_for(5)
    chain.cloud_synchronised = True
    chain.flow(75)
    chain.measure_for(5)
    assert chain.errors_s() == [3600, 0]


@pytest.mark.parametrize("error", ERRORS)
def test_device_that_boots_with_a_wrong_clock_is_outvoted_from_its_first_reading(chain, error):
    chain.cloud_synchronised = True
    chain.boot_with(error)
    chain.measure_for(10, site=False)
    chain.connect()
    chain.measure_for(10)
    assert chain.errors_s() == [0] * 4
    assert "readings get the peer's time" in chain.device.health().faults["clock"]


def test_times_are_marked_as_estimates_while_nobody_can_tell_which_clock_is_right(chain):
    chain.boot_with(-YEAR)
    chain.measure_for(5, site=False)
    chain.connect()
    chain.measure_for(5)
    assert (chain.estimated_rows(), chain.device.health().clock_exact) == (3, False)  # and the valve
    assert "its clock is 365 d behind the peer's" in chain.device.health().faults["clock"]
    chain.device_system.error = 0
    chain.flow(11)
    chain.measure_for(5)
    assert (chain.errors_s()[-1], chain.estimated_rows(), chain.device.health().faults) == (0, 3, {})


def test_synchronised_device_keeps_its_time_when_the_cloud_goes_wrong(chain):
    chain.boot_with(0)
    chain.connect()
    chain.cloud_error, chain.cloud_synchronised = YEAR, True
    chain.measure_for(90)
    assert (chain.errors_s(), chain.estimated_rows()) == ([0] * 18, 0)


def test_cloud_that_has_just_booted_gives_its_time_only_to_a_site_that_has_none(chain):
    chain.cloud_provisional = True
    chain.connect()
    chain.cloud_error = -YEAR
    chain.measure_for(90)
    assert (chain.errors_s(), chain.estimated_rows()) == ([0] * 18, 0)


def test_output_that_switched_under_a_wrong_clock_reports_again_once_it_is_right(chain):
    chain.boot_with(-YEAR)
    chain.connect()
    chain.command(1, 1)
    chain.flow(2)
    chain.device_system.error = 0
    chain.flow(12)
    time, level = chain.levels()[-1]
    assert level == 1
    assert 0 <= chain.device_system.true_time() - time < 12 * SECOND


@pytest.mark.parametrize("error", ERRORS)
@pytest.mark.parametrize(("away_s", "runs"), [(45, True), (65, False)])
def test_command_lasts_its_time_whatever_the_clocks_say(chain, error, away_s, runs):
    chain.boot_with(-error)
    chain.cloud_error = error
    chain.connect()
    chain.device.link_down()
    chain.flow(1, site=False)
    chain.command(1, 1)
    chain.cloud_error = 0
    chain.connect_gateway()
    chain.flow(away_s, site=False)
    chain.connect_device()
    chain.flow(1)
    assert chain.is_manual() == runs


def test_command_that_is_delayed_on_its_last_hop_expires(chain):
    chain.connect()
    chain.command(1, 1, valid_s=5)
    (delayed,) = chain.to_device.take_all()
    chain.flow(6, site=False)
    chain.deliver(chain.to_device, delayed)
    assert not chain.is_manual()


def test_device_that_does_not_know_the_time_obeys_its_gateway(chain):
    chain.connect_device()
    chain.flow(1, uplink=False)
    chain.gateway.command(wire.Command(KEY, 1, chain.gateway.clock.utc() + 10 * SECOND, "set", "valve", 1))
    chain.flow(1, uplink=False)
    assert (chain.device.clock.exact, chain.is_manual()) == (False, True)
