"""The gateway's side of rules made in the browser, between a real device forwarder and the cloud's writer."""

from contextlib import closing

import pytest

from sixc_cloud.features.alerts.incidents import list_alerts
from sixc_core.data.batch import Batch, Channel, Layout
from sixc_core.data.durations import SECOND
from sixc_core.protocol import wire
from sixc_core.protocol.parcel import Lane, Parcel
from sixc_core.rules.site_rule import Assignment, Reading, SiteRule

from support.chain import KEY, Chain
from support.scripted_fleet import AIR, DOOR

WARM = SiteRule("warm", ("air.temperature",), "air.temperature > 8", "warning", for_s=3, advice="Shut it")
OPEN = SiteRule("open", ("door",), "door", "info", for_s=30)


class Fridge(Chain):
    def __init__(self, folder):
        super().__init__(folder)
        self.began = self.device_system.true_time()

    def connect(self):
        self.connect_gateway()
        self.flow(0.5)
        self.connect_device()
        self.flow(0.5)

    def order(self, *rules, states=()):
        devices = {KEY: Assignment(tuple(range(len(rules))), states)} if rules else {}
        self.deliver(self.from_cloud, wire.encode(wire.SiteRules(rules, devices)))

    def read(self, layout, value):
        self.buffer.add(Batch.row(layout, self.device_system.now, [value]))

    def play(self, temperatures, **links):
        """One a second."""
        for temperature in temperatures:
            self.read(AIR, temperature)
            self.flow(1, **links)

    def incidents(self):
        """The second of each start and end, oldest first."""
        with self.database.read() as connection:
            self.alerts = sorted(list_alerts(connection), key=lambda alert: alert.fired_at)
        spans = [(alert.fired_at, alert.resolved_at) for alert in self.alerts]
        return [tuple(time and round((time - self.began) / SECOND) for time in span) for span in spans]


@pytest.fixture
def fridge(tmp_path):
    with closing(Fridge(tmp_path)) as fridge:
        fridge.connect()
        fridge.began = fridge.device_system.true_time()
        yield fridge


def test_rule_runs_with_the_cloud_down_and_reports_later(fridge):
    fridge.order(WARM)
    fridge.play([4, 9, 9, 4, 9, 9, 9, 9, 9, 4, 4], uplink=False)
    assert fridge.incidents() == []
    fridge.connect_gateway()
    fridge.flow(1)
    assert fridge.incidents() == [(7, 9)]
    (alert,) = fridge.alerts
    assert (alert.rule, alert.advice, alert.inputs) == ("warm", "Shut it", {"air.temperature": 9})


def test_reading_near_its_limit_is_one_incident_given_a_clear_level(fridge):
    fridge.order(SiteRule("warm", WARM.channels, WARM.when, "warning", clear="air.temperature < 7"))
    fridge.play([7.9, 8.1] * 10 + [6.9, 6.9])
    assert fridge.incidents() == [(1, 20)]


def test_gateway_crash_neither_fires_again_nor_restarts_a_hold(fridge):
    fridge.order(SiteRule("warm", WARM.channels, WARM.when, "warning", for_s=8))
    for temperatures in ([9] * 4, [9] * 10, [9] * 6 + [4] * 4):
        fridge.play(temperatures, uplink=False)
        fridge.crash_gateway()
        fridge.connect_device()
    fridge.connect()
    assert fridge.incidents() == [(8, 20)]


def test_resent_parcels_are_not_judged_again(fridge):
    fridge.order(WARM)
    sent, send = [], fridge.to_gateway.send
    fridge.to_gateway.send = lambda payload: (sent.append(payload), send(payload))
    fridge.play([4, 9, 9, 9, 9, 9, 4, 4, 4])
    for restart in (False, True):
        if restart:
            fridge.crash_gateway()
            fridge.connect_gateway()
        for frame in (each for each in map(wire.read_upward, sent) if isinstance(each, wire.Frame)):
            for frame.lane in Lane:
                fridge.deliver(fridge.to_gateway, wire.encode(frame))
    fridge.flow(1)
    assert fridge.incidents() == [(4, 6)]


def overtaken(fridge, offline, live):
    """The device returns, and its live readings get through before any of its backlog."""
    fridge.play(offline, site=False)
    fridge.flow(0.25, site=False)
    backlog, send = [], fridge.to_gateway.send

    def sort(payload):
        late = getattr(wire.read_upward(payload), "lane", None) is Lane.BULK
        (backlog.append if late else send)(payload)

    fridge.to_gateway.send = sort
    fridge.connect_device()
    fridge.play(live)
    fridge.to_gateway.send = send
    assert backlog
    for payload in backlog:
        send(payload)
    fridge.play(live[-1:] * 4)


@pytest.mark.parametrize(
    ("before", "offline", "live", "expected"),
    [
        ([4] * 2, [9] * 6 + [4] * 6, [4] * 5, [(5, 8)]),
        ([9] * 5, [9] * 12, [9] * 5, [(3, None)]),
        ([4] * 2, [4] * 4 + [9] * 8, [9] * 5, [(9, None)]),
        ([9] * 5, [9] * 2 + [4] * 4 + [9] * 6, [9] * 5, [(3, 7), (14, None)]),
        ([4] * 2, [4] * 10 + [9] * 2, [9] * 2 + [4] * 3, [(15, 16)]),
    ],
    ids=["wholly offline", "throughout", "from offline on", "twice", "across the seam"],
)
def test_backlog_behind_live_readings_is_judged_by_measurement_time(fridge, before, offline, live, expected):
    fridge.order(WARM)
    fridge.play(before)
    overtaken(fridge, offline, live)
    assert fridge.incidents() == expected


def test_slow_backlog_lets_live_readings_go_first_and_still_fires_nothing_twice(fridge):
    fridge.order(WARM)
    fridge.play([4, 4])
    overtaken(fridge, [4] + [9] * 5 + [4] * 2 + [9] * 6, [9] * 70)  # beyond its patience of a minute
    assert fridge.incidents() == [(6, 8), (19, None)]


def test_hold_on_a_door_ends_with_no_reading_and_outlasts_a_restart(fridge):
    fridge.order(OPEN)
    fridge.read(DOOR, 1)
    fridge.flow(15, uplink=False)
    fridge.crash_gateway()
    fridge.connect()
    fridge.flow(12)
    assert fridge.incidents() == []
    fridge.flow(20)
    assert fridge.incidents() == [(30, None)]


def test_door_that_shut_just_before_a_crash_stays_shut(fridge):
    fridge.order(OPEN)
    fridge.read(DOOR, 1)
    fridge.flow(5, uplink=False)
    fridge.connect_gateway()
    fridge.flow(5)
    fridge.read(DOOR, 0)
    fridge.flow(1)
    fridge.crash_gateway()
    fridge.connect()
    fridge.flow(45)
    assert fridge.incidents() == []


def test_new_rule_knows_a_state_from_before_its_time_and_reads_labels(fridge):
    mode = Channel("mode", kind="state", labels=("defrost", "cool"))
    rule = SiteRule("warm", ("air.temperature", "mode"), "air.temperature > 8 and mode != 'defrost'", "info")
    fridge.order(rule, states=(Reading(mode, fridge.began - 10**6 * SECOND, 1),))
    fridge.play([4, 9, 9])
    fridge.read(Layout((Channel("mode", kind="state", labels=("idle", "cool", "defrost")),)), 2)
    fridge.play([9, 9])
    assert fridge.incidents() == [(1, 3)]


def test_changed_rule_keeps_its_incident_and_removed_rule_resolves_it(fridge):
    fridge.order(WARM)
    fridge.play([9] * 6)
    fridge.order(SiteRule("warm", WARM.channels, "air.temperature > 7", "warning"))
    fridge.play([9] * 4)
    fridge.order()
    fridge.play([9] * 2)
    fridge.order(WARM)
    fridge.play([9] * 6)
    assert [(start, bool(end)) for start, end in fridge.incidents()] == [(3, True), (15, False)]


def test_rule_that_is_made_graver_while_it_fires_is_raised_again(fridge):
    for severity in ("warning", "critical", "info"):
        fridge.order(SiteRule("warm", WARM.channels, WARM.when, severity))
        fridge.play([9] * 4)
    assert [bool(end) for _, end in fridge.incidents()] == [True, False]
    assert [alert.severity for alert in fridge.alerts] == ["warning", "critical"]


def test_alert_after_a_site_wide_power_cut_gets_its_true_time(fridge):
    fridge.order(WARM)
    fridge.play([4, 4])
    fridge.crash_device(reboot_s=1000)
    fridge.crash_gateway(reboot=True)
    fridge.connect_device()
    fridge.play([4, 9, 9, 9, 9, 9, 9], uplink=False)
    fridge.connect_gateway()
    fridge.play([9] * 5 + [4] * 2)
    assert fridge.incidents() == [(1006, 1014)]
    assert not fridge.alerts[0].estimated


def test_recording_that_starts_over_is_judged_on_its_new_times(fridge):
    fridge.order(WARM)
    for second, temperature in [(500, 4), (501, 4), (100, 9), (102, 9), (104, 9), (105, 4)]:
        fridge.buffer.add(Batch.row(AIR, fridge.began + second * SECOND, [temperature]), recorded=True)
        fridge.flow(5)
    assert fridge.incidents() == [(103, 105)]


def test_readings_that_no_rule_needs_are_never_decoded(fridge, monkeypatch):
    decoded, unpack = [], Parcel.unpack
    fridge.gateway.devices.latest.unpack = lambda _: None  # it has its own look at the newest, once a second
    monkeypatch.setattr(
        Parcel, "unpack", lambda parcel, layout: decoded.append(layout) or unpack(parcel, layout)
    )
    for rules in ([], [OPEN]):
        fridge.order(*rules)
        fridge.read(DOOR, 1)
        fridge.play([9] * 3, uplink=False)
    assert decoded == [DOOR]


@pytest.mark.parametrize("error_s", [365 * 86_400, -3600])
def test_step_of_the_clock_neither_ends_a_hold_nor_hides_what_follows(fridge, error_s):
    def step_to(seconds):
        fridge.cloud_error = seconds * SECOND
        fridge.connect_gateway()
        fridge.flow(11)

    def set_door(level):
        fridge.buffer.add(Batch.row(DOOR, fridge.device_system.now, [level]), Lane.URGENT)
        fridge.flow(1)

    fridge.order(OPEN)
    set_door(1)
    step_to(error_s)
    set_door(0)
    step_to(0)
    assert fridge.incidents() == []
    set_door(1)
    fridge.flow(45)
    assert fridge.incidents() == [(54, None)]


def declare(fridge, *channels):
    fridge.device._pipeline.channel_names = lambda: channels
    fridge.flow(25)


def stopped(fridge):
    health = fridge.gateway.presences.devices[KEY].health
    assert health.channels is None  # they would cost bytes on the metered link
    return health.stopped_rules


@pytest.mark.parametrize(("rule", "layout"), [(WARM, AIR), (OPEN, DOOR)], ids=["periodic", "on change"])
def test_alert_stays_with_a_dead_sensor_and_ends_with_a_renamed_one(fridge, rule, layout):
    (channel,) = layout.names

    def fire():
        for _ in range(5):
            fridge.read(layout, 9)
            fridge.flow(1)
        fridge.flow(45)

    declare(fridge, channel)
    fridge.order(rule)
    fire()
    assert ([end for _, end in fridge.incidents()], stopped(fridge)) == ([None], {})
    declare(fridge, f"new_{channel}")
    assert [bool(end) for _, end in fridge.incidents()] == [True]
    assert f"did you mean 'new_{channel}'" in stopped(fridge)[rule.name]

    fridge.crash_gateway()
    fridge.connect()
    assert rule.name in stopped(fridge)
    declare(fridge, channel)
    assert (len(fridge.incidents()), stopped(fridge)) == (1, {})
    fire()
    assert [bool(end) for _, end in fridge.incidents()] == [True, False]


def test_alert_stays_for_as_long_as_the_remaining_input_upholds_it(fridge):
    fridge.order(SiteRule("either", ("air.temperature", "door"), "air.temperature > 8 or door", "info"))
    fridge.read(DOOR, 1)
    declare(fridge, "door")
    assert ([end for _, end in fridge.incidents()], list(stopped(fridge))) == ([None], ["either"])
    fridge.read(DOOR, 0)
    fridge.flow(15)
    assert [bool(end) for _, end in fridge.incidents()] == [True]


def test_rule_whose_label_is_gone_says_so_and_ends_its_alert(fridge):
    fridge.order(SiteRule("thaw", ("mode",), "mode == 'defrost'", "info"))
    for labels in (("cool", "defrost"), ("cool", "defrosting")):
        fridge.read(Layout((Channel("mode", kind="state", labels=labels),)), 1)
        fridge.flow(15)
    assert [bool(end) for _, end in fridge.incidents()] == [True]
    assert "did you mean 'defrosting'" in stopped(fridge)["thaw"]
