"""The cloud on a system clock that goes wrong, while it runs and from a boot."""

from types import SimpleNamespace

import numpy as np
import pytest

from sixc_cloud.app import FEATURES
from sixc_cloud.features.alerts.tables import notification_targets
from sixc_cloud.features.commands.records import pending_at_site
from sixc_cloud.features.storage.job import maintain_store
from sixc_cloud.machines.enrolment import admit
from sixc_cloud.platform.clock.record import clock_record
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.readings.compaction import compact
from sixc_cloud.readings.retention import prune
from sixc_core.data.durations import DAY, SECOND
from sixc_core.data.events import Alert
from sixc_core.data.instants import parse_instant
from sixc_core.errors import RefusedError
from sixc_core.trust.identity import JoinRequest
from sixc_core.trust.tokens import JoinToken, verifier

from support.clocks import FakeSystem
from support.cloud_app import URL
from support.postgres import chosen_database
from support.scripted_fleet import AIR, VITALS, ScriptedFleet

HOUR, YEAR = 3600 * SECOND, 365 * DAY
ERRORS = [YEAR, -YEAR, HOUR, -HOUR]


class ClockedFleet(ScriptedFleet):
    """Its time comes from the cloud's own clock, on a system that the test sets."""

    def __init__(self, folder):
        self.system = FakeSystem(synchronised=True)
        super().__init__(folder)

    now = property(lambda self: self.cloud.now(), lambda *_: None)

    def _open_cloud(self, folder):
        cloud = Cloud(FEATURES, folder, (URL,), chosen_database(folder), None, self.system.ticks, self.system)
        cloud.clock.check()
        return cloud

    def wait(self, seconds):
        self.system.advance(seconds)
        self.cloud.clock.check()

    def set_clock(self, error):
        """Gives the seconds until the cloud has followed."""
        self.system.error = error
        for waited_s in range(0, 100, 5):
            self.wait(5 * bool(waited_s))
            if self.now == self.system.wall():
                return waited_s
        raise AssertionError("the cloud never followed its clock")

    def reboot(self, down_s, error=0):
        booted = self.system.true_time() + down_s * SECOND - FakeSystem().now
        self.system = FakeSystem(booted, synchronised=True, kernel_boot=self.system.boot_id + "+")
        self.system.error = error
        self.restart()

    def command(self):
        self.call("POST", "devices/pump/commands", {"action": "set", "target": "valve", "level": 1})

    def commands_due(self):
        with self.cloud.database.read() as connection:
            return len(pending_at_site(connection, self.gateway.id, self.now))

    def accepts(self, token):
        return self.client(token).get("/api/devices").is_success

    def keep_a_week_of(self, days):
        """A reading from the middle of each of these last days."""
        self.store("fridge", AIR, self.now - np.arange(days)[::-1] * DAY - DAY // 2, np.ones(days))
        self.call("PUT", "storage/retention", {"raw_days": 7, "rollup_days": 7})

    def prune(self):
        """Gives how many readings are left."""
        list(compact(self.cloud.database, everything=True))
        list(prune(self.cloud.database, self.now))
        return self.count()

    def count(self):
        return len(self.admin.get("/api/devices/fridge/export").text.splitlines()) - 1


@pytest.fixture
def fleet(tmp_path):
    with ClockedFleet(tmp_path) as fleet:
        yield fleet


@pytest.mark.parametrize("error", ERRORS)
def test_clock_that_is_wrong_for_a_minute_is_never_followed_even_across_a_restart(fleet, error):
    fleet.wait(200)
    fleet.system.error = error
    for second in range(60):
        fleet.wait(1)
        if second == 5:
            fleet.restart()
        assert fleet.now == fleet.system.true_time()


def test_step_that_lasts_is_followed_and_told_until_it_is_taken_back(fleet):
    fleet.wait(200)
    assert fleet.set_clock(YEAR) == 70
    fleet.run(5, each=fleet.report)
    (alert,) = fleet.call("GET", "alerts")
    assert (alert["rule"], alert["message"]) == ("clock:stepped", "the cloud's clock has jumped 365 d ahead")
    fleet.wait(600)
    assert fleet.set_clock(0) == 0
    fleet.run(5, each=fleet.report)
    (alert,) = fleet.call("GET", "alerts")
    assert (alert["state"], parse_instant(alert["fired_at"], 0)) == ("resolved", fleet.now - 605 * SECOND)


def test_first_synchronisation_is_followed_at_once_and_wakes_nobody(fleet):
    fleet.system.is_synchronised, fleet.system.boot_id = False, "b"
    fleet.restart()
    assert fleet.cloud.clock.provisional
    fleet.wait(200)
    assert not fleet.cloud.clock.provisional
    fleet.system.is_synchronised = True
    assert fleet.set_clock(0) == 0
    fleet.run(5, each=fleet.report)
    assert fleet.alerts() == []


@pytest.mark.parametrize("error", ERRORS)
@pytest.mark.parametrize("made_while_wrong", [False, True])
def test_commands_tokens_and_mutes_last_their_time(fleet, error, made_while_wrong):
    fleet.set_clock(error * made_while_wrong)
    fleet.command()
    token = fleet.token("viewer", valid_s=60)
    mute = fleet.call("POST", "mutes", {"for_s": 60})
    fleet.wait(10)
    for then in (error, 0):
        fleet.set_clock(then)
        fleet.token("viewer")  # this clears out those that have expired
        fleet.wait(20)
        assert (fleet.commands_due(), fleet.accepts(token)) == (1, True)
        assert [each["id"] for each in fleet.call("GET", "mutes")] == [mute["id"]]
    fleet.wait(15)
    assert (fleet.commands_due(), fleet.accepts(token), fleet.call("GET", "mutes")) == (0, False, [])
    fleet.set_clock(-HOUR)
    assert (fleet.commands_due(), fleet.accepts(token), fleet.call("GET", "mutes")) == (0, False, [])


def test_mute_for_a_date_stays_on_it(fleet):
    planned = fleet.call("POST", "mutes", {"starts": "2030-01-01", "for_s": 60})
    fleet.set_clock(DAY)
    assert fleet.call("GET", "mutes") == [planned]


@pytest.mark.parametrize(("error", "waited_s", "joins"), [(YEAR, 50, True), (-YEAR, 70, False)])
def test_join_token_lasts_its_time(fleet, error, waited_s, joins):
    token = fleet.call("POST", "gateways", {"name": "new", "valid_s": 60})["token"]
    request = JoinRequest(JoinToken.parse(token, "gateway").secret, verifier(token))
    fleet.set_clock(error)
    fleet.wait(waited_s)
    with fleet.cloud.transaction() as context:
        if joins:
            assert admit(context, request, None).name == "new"
        else:
            with pytest.raises(RefusedError, match="has expired"):
                admit(context, request, None)


def test_notice_that_failed_while_the_clock_was_ahead_is_tried_again_in_time(fleet, hook):
    fleet.add_target(hook.url)
    hook.status = 503
    fleet.set_clock(YEAR)
    fleet.fire()
    fleet.later(2)
    fleet.set_clock(0)
    hook.status = 200
    fleet.later(4)
    assert hook.received == []
    fleet.later(2)
    assert len(hook.received) == 1


def test_retry_that_an_earlier_release_left_in_the_future_falls_due(fleet, hook):
    fleet.add_target(hook.url)
    with fleet.cloud.database.write() as connection:
        connection.execute(notification_targets.update().values(retry_at=fleet.now + YEAR))
    fleet.restart()
    fleet.fire()
    fleet.later(2)
    assert len(hook.received) == 1


def test_gateway_that_dies_as_the_clock_steps_back_is_missed_in_time(fleet):
    fleet.report()
    fleet.set_clock(-HOUR)
    fleet.run(250)
    assert fleet.alerts() == [("plant", "silent:gateway", "firing")]


def test_sensor_whose_last_reading_is_dated_next_year_is_missed(fleet):
    def carry_on():
        fleet.report(sensors={"air": "live"})
        fleet.store("fridge", VITALS, [fleet.now], [0])

    fleet.set_clock(YEAR)
    fleet.store("fridge", AIR, [fleet.now], [4])
    carry_on()
    fleet.set_clock(0)
    fleet.run(200, each=carry_on)
    assert fleet.alerts() == [("fridge", "sensor:air", "firing")]


def test_alert_from_the_future_counts_from_its_arrival(fleet):
    fleet.event("fridge", Alert(fleet.now + YEAR, 1, "too_warm", "warning", True))
    (alert,) = fleet.call("GET", "alerts")
    assert (parse_instant(alert["fired_at"], 0), alert["estimated"]) == (fleet.now, True)


def test_boot_with_a_clock_that_is_ahead_ends_no_access_and_prolongs_none(fleet):
    old = fleet.token("viewer", valid_s=3600)
    fleet.reboot(600, error=YEAR)
    new = fleet.token("viewer", valid_s=3600)
    fleet.set_clock(0)
    assert (fleet.accepts(old), fleet.accepts(new)) == (True, True)
    fleet.wait(3100)
    assert (fleet.accepts(old), fleet.accepts(new)) == (False, True)
    fleet.wait(600)
    assert not fleet.accepts(new)


def test_command_does_not_outlast_a_power_cut_of_unknown_length(fleet):
    fleet.command()
    fleet.system.is_synchronised, fleet.system.boot_id = False, "b"
    fleet.restart()
    assert fleet.commands_due() == 0


@pytest.mark.parametrize("how", ["step", "boot", "boot of a store from an earlier release"])
def test_retention_deletes_nothing_because_of_a_jump(fleet, how):
    fleet.keep_a_week_of(10)
    if how == "step":
        fleet.set_clock(YEAR)
    else:
        if "earlier" in how:
            with fleet.cloud.database.write() as connection:
                connection.execute(clock_record.delete())
        fleet.reboot(1, error=YEAR)
    fleet.wait(3600)
    assert fleet.prune() == 7


def test_new_limit_applies_in_the_next_round(fleet):
    fleet.store("fridge", AIR, fleet.now - np.arange(100)[::-1] * DAY - DAY // 2, np.ones(100))
    rounds = []

    def wait(seconds):
        if seconds >= 1:
            rounds.append(fleet.count())
            if len(rounds) == 2:
                fleet.call("PUT", "storage/retention", {"raw_days": 7})
        return len(rounds) == 3

    maintain_store(fleet.cloud, SimpleNamespace(stopping=SimpleNamespace(wait=wait)))
    assert rounds == [100, 100, 7]


def test_retention_goes_on_after_a_true_outage_and_catches_up_within_a_week(fleet):
    fleet.keep_a_week_of(7)
    fleet.reboot(3 * 86_400)
    fleet.store("fridge", AIR, [fleet.now - 2 * DAY], [1])
    fleet.wait(3 * 86_400)
    assert fleet.prune() == 5
    fleet.wait(4 * 86_400)
    assert fleet.prune() == 0


@pytest.mark.parametrize("corrected_after_s", [0, 8 * 86_400], ids=["at once", "when the jump is forgotten"])
def test_device_that_joined_again_while_the_clock_was_ahead_is_heard(fleet, corrected_after_s):
    fleet.call("POST", "devices/fridge/revoke")
    fleet.set_clock(YEAR)
    fleet.report(queue_bytes=100)
    fleet.join("device", "fridge")
    fleet.wait(corrected_after_s)
    fleet.set_clock(0)
    fleet.wait(1)
    fleet.store("fridge", AIR, [fleet.now], [4])
    fleet.fire()
    assert (fleet.count(), fleet.alerts(device="fridge")) == (1, [("fridge", "too_warm", "firing")])
