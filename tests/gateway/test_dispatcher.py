"""The gateway's own work on a clock that the test turns."""

import json

import pytest

from sixc_core.data.batch import Batch, Channel, Layout
from sixc_core.data.durations import MILLISECOND, SECOND, Duration
from sixc_core.data.events import Alert
from sixc_core.protocol import wire
from sixc_core.protocol.parcel import Lane
from sixc_core.rules.incidents import Incident
from sixc_core.rules.rule import RuleSettings
from sixc_core.runtime.clock import UTC
from sixc_device.outputs.output import Manual, Output, OutputSettings
from sixc_gateway.rules.cross_device import CrossDeviceRules
from sixc_gateway.settings import SourceSettings
from sixc_gateway.sources.collector import Collector
from sixc_gateway.sources.subscriber import Burst

from support.chain import KEY, Chain

DOOR = Layout((Channel("door", kind="state"),))
MODE = Layout((Channel("mode", kind="state", labels=("idle", "run")),))


@pytest.fixture
def chain(tmp_path):
    chain = Chain(tmp_path)
    chain.gateway.link_message("", wire.encode(wire.Names({KEY: "cold-room"})))
    chain.connect_device()
    chain.flow(1, uplink=False)
    yield chain
    chain.close()


def add_source(chain, **settings):
    source = SourceSettings(format="json", topic="m/{device}", **settings)
    collector = Collector("m", source, chain.source_context())
    chain.gateway.dispatcher.add_task(collector.tick)

    def publish(device, content, packet_id=0, resumed=None):
        message = (f"m/{device}", json.dumps(content).encode(), False, packet_id)
        collector.take(Burst(chain.gateway_system.now, [message], resumed))
        chain.flow(0.5, uplink=False)

    collector.publish = publish
    return collector


def add_rule(chain, **settings):
    """Gives a function for the leases that the device has been sent since its last call."""
    rule = RuleSettings(**{"set": {"cold-room.siren": True}} | settings)
    gateway = chain.gateway
    rules = CrossDeviceRules({"r": rule}, gateway.devices, gateway.writer, chain.faults, gateway.tell)
    gateway.dispatcher.add_rules(rules)
    leases = []
    chain.device._obey = lambda command: leases.append(command.hold_s)

    def sent():
        taken, leases[:] = list(leases), []
        return taken

    return sent


def report(chain, layout, value, *, site=True):
    chain.buffer.add(Batch.row(layout, chain.device_system.now, [value]), Lane.LIVE)
    chain.flow(2, site=site, uplink=False)


def test_source_readings_taken_before_the_gateway_knew_the_time_are_placed_right(chain):
    assert not chain.gateway.clock.exact
    true_time = chain.gateway_system.true_time()
    add_source(chain).publish("a", {"x": 1})
    chain.flow(60, uplink=False)
    frames = []
    chain._reach_cloud = lambda message, answer=chain._reach_cloud: (
        frames.append(message) if isinstance(message, wire.Frame) else answer(message)
    )
    chain.connect_gateway()
    chain.flow(1)
    (parcel,) = [each for frame in frames for each in frame.parcels if each.device != KEY]
    (time,) = parcel.unpack(chain.gateway.outbox.layouts[parcel.layout]).times
    assert parcel.clock == UTC
    assert abs(time - true_time) < 5 * MILLISECOND


@pytest.mark.parametrize(
    "odd", [{}, {"a": None}, {"a": 2**70}, {"b": 3}, {"ts": 1_700_000_020.5}, {"ts": 1_700_000_020}, {"c": 1}]
)
def test_long_list_gives_the_same_rows_as_its_samples_one_by_one(chain, odd):
    source, rows = add_source(chain, time="ts"), {"list": [], "each": []}
    samples = [{"a": n / 3, "ts": 1_700_000_000_000 + n, "b": n % 2 == 0} for n in range(20)]
    samples[-1] |= odd

    def keep(key, batch, **_):
        lines = zip(batch.times.tolist(), batch.values.T.tolist(), strict=True)
        rows[chain.gateway.devices.directory.names[key]] += [repr((batch.layout, *line)) for line in lines]

    chain.gateway.writer.write = keep
    for _ in range(2):  # the first list introduces its fields
        source.publish("list", samples)
        for sample in samples:
            source.publish("each", sample)
    assert (len(rows["list"]), rows["list"]) == (40, rows["each"])


def test_repeat_is_recognised_only_in_a_session_that_the_broker_has_kept(chain):
    source = add_source(chain)
    for packet_id, resumed, accepted in [(1, False, 1), (1, True, 1), (2, None, 2), (1, False, 3)]:
        source.publish("a", {"x": 1}, packet_id, resumed)
        assert source.report().accepted == accepted


def test_repeats_of_many_bursts_are_recognised_after_a_restart(chain):
    for resumed, accepted in [(False, 10), (True, 0)]:
        source = add_source(chain)
        for packet_id in range(1, 11):
            source.publish("a", {"x": 1}, packet_id, resumed if packet_id == 1 else None)
        assert source.report().accepted == accepted


def test_timed_message_that_a_device_sends_again_to_a_restarted_broker_counts_once(chain):
    source = add_source(chain, time="ts")
    committed, queued, later = ({"ts": 1_700_000_000 + n, "x": 1} for n in range(3))
    source.publish("a", committed, 1, resumed=False)
    source.publish("a", queued, 2, resumed=True)
    for packet_id, content in enumerate([later, committed, queued], 3):
        source.publish("a", content, packet_id)
    assert source.report().accepted == 3
    chain.flow(61, uplink=False)
    source.publish("a", later, 6)  # on a sound connection nothing is repeated, so it is meant
    assert source.report().accepted == 4


def test_found_device_goes_offline_when_its_readings_go_stale(chain):
    add_source(chain, stale_after=Duration(20)).publish("a", {"x": 1})
    (key,) = chain.gateway.devices.directory.names.keys() - {KEY}
    chain.flow(15, uplink=False)
    assert chain.gateway.devices.latest.presence(key)
    chain.flow(10, uplink=False)
    assert not chain.gateway.devices.latest.presence(key)


def test_source_can_take_neither_the_name_nor_the_key_of_an_enrolled_device(chain):
    source = add_source(chain)
    source.publish("cold-room", {"door": True})
    names = chain.gateway.devices.directory.names
    (key,) = names.keys() - {KEY}
    assert names == {KEY: "cold-room", key: key}
    chain.gateway.link_message("", wire.encode(wire.Roster({KEY: "verifier", key: "a Pi's"})))
    chain.step()
    source.publish("cold-room", {"door": False})
    assert source.report().accepted == 1


def test_backlog_shows_only_its_end_and_fires_no_rule_for_what_is_over(chain):
    leases = add_rule(chain, when="cold_room.door")
    for is_open in (0, 1, 0, 1, 1, 0):
        report(chain, DOOR, is_open, site=False)
        chain.device.save()
    shown, latest = [], chain.gateway.devices.latest
    chain.gateway.dispatcher.add_subscriber(
        lambda news: shown.extend(latest[each].readings["door"].value for each in news)
    )
    chain.connect_device()
    chain.flow(10, uplink=False)
    assert (shown, any(leases())) == ([0], False)


def test_rule_waits_for_its_hold_renews_its_lease_and_can_be_told_to_hold_without_an_input(chain):
    meter = add_source(chain, stale_after=Duration(30))
    leases = add_rule(
        chain, when="cold_room.mode == 'run' and meter.power > 100", hold=Duration(10), on_unknown="hold"
    )
    report(chain, MODE, 1)
    meter.publish("meter", {"power": 500})
    chain.flow(8, uplink=False)
    assert not any(leases())
    chain.flow(3, uplink=False)
    assert set(leases()) == {30}
    chain.flow(60, uplink=False)
    assert len(leases()) == 12
    assert "meter.power has no valid reading" in chain.gateway.health().faults["rule r"]
    report(chain, MODE, 0)
    assert leases()[-1] == 0


@pytest.mark.parametrize("trouble", ["stale", "failed sensor"])
def test_rule_lets_go_of_its_output_and_keeps_its_alert_without_an_input(chain, trouble):
    meter = add_source(chain, stale_after=Duration(20 if trouble == "stale" else 3600))
    leases = add_rule(chain, when="cold_room.door and meter.power > 100", alert="warning")
    report(chain, DOOR, 1)
    meter.publish("meter", {"power": 500})
    assert leases()[-1] == 30
    if trouble == "failed sensor":
        chain.device._pipeline.faults["door"] = "unplugged"
    chain.flow(45, uplink=False)
    assert leases()[-1] == 0
    assert [alert.rule for alert in chain.gateway.devices.latest[KEY].firing.values()] == ["r"]


@pytest.mark.parametrize("pace", [{"period_ns": 20 * SECOND}, {"stale_ns": 305 * SECOND}], ids=str)
def test_rule_lets_go_as_soon_as_the_agent_has_lost_its_input(chain, pace):
    leases, level = add_rule(chain, when="cold_room.level < 5"), Layout((Channel("level", **pace),))
    latest = chain.gateway.devices.latest
    report(chain, level, 1)
    chain.flow(18, uplink=False)
    assert leases()[-1] == 30
    chain.device._pipeline.lost_channels = lambda: ("level",)
    chain.device.report_soon()
    chain.flow(3, uplink=False)
    assert (leases()[-1], latest.is_current(KEY, latest[KEY].readings["level"])) == (0, False)
    chain.device._pipeline.lost_channels = tuple
    chain.device.report_soon()
    report(chain, level, 1)
    assert leases()[-1] == 30


@pytest.mark.parametrize("word", [None, "unavailable", "NaN"])
def test_rule_lets_go_when_a_source_says_that_it_has_no_value(chain, word):
    meter, leases = add_source(chain), add_rule(chain, when="meter.power > 100")
    meter.publish("meter", {"power": 500, "volts": 230})
    assert leases()[-1] == 30
    meter.publish("meter", {"power": word, "volts": 230})
    assert leases() == [0]


def test_rule_that_is_given_an_alert_while_it_fires_raises_it_after_the_restart(chain):
    add_rule(chain, when="cold_room.door")
    report(chain, DOOR, 1)
    add_rule(chain, when="cold_room.door", alert="warning")
    report(chain, DOOR, 1)
    assert open_alerts(chain) == ["r"]


def test_rule_that_is_made_graver_while_it_fires_is_raised_again(chain):
    add_rule(chain, when="cold_room.door", alert="warning")
    report(chain, DOOR, 1)
    ((*_, before),) = chain.gateway.dispatcher.open_incidents()
    chain.crash_gateway()
    add_rule(chain, when="cold_room.door", alert="critical")
    ((*_, after),) = chain.gateway.dispatcher.open_incidents()
    assert (after.severity, after.id != before.id) == ("critical", True)


@pytest.mark.parametrize(
    ("when", "fault"),
    [
        ("cold_rom.mode", "did you mean 'cold_room'"),
        ("cold_room.mod", "did you mean 'mode'"),
        ("cold_room.mode == 'rum'", "did you mean 'run'"),
        ("cold_room.mode > 5", "has no output 'siren'"),
    ],
)
def test_name_that_matches_nothing_shows_as_a_fault(chain, when, fault):
    leases = add_rule(chain, when=when)
    report(chain, MODE, 0)
    chain.flow(65, uplink=False)
    assert fault in chain.gateway.health().faults["rule r"]
    assert not any(leases())


def open_alerts(chain):
    return [rule for _, rule, _ in chain.gateway.dispatcher.open_incidents()]


@pytest.mark.parametrize(
    ("names", "channels", "fault"),
    [
        ({KEY: "cold-room"}, ("front_door",), "no channel 'door'; choose from front_door"),
        ({KEY: "cold-room-2"}, ("door",), "no device 'cold_room'"),
        ({}, ("door",), "moved or revoked"),
    ],
    ids=["channel renamed", "device renamed", "device gone"],
)
def test_rule_that_can_no_longer_run_says_so_ends_its_alert_and_lets_go(chain, names, channels, fault):
    leases = add_rule(chain, when="cold_room.door", alert="warning", on_unknown="hold")
    chain.device._pipeline.channel_names = lambda: ("door",)
    report(chain, DOOR, 1)
    chain.flow(60, uplink=False)
    assert (open_alerts(chain), leases()[-1]) == (["r"], 30)
    chain.device._pipeline.channel_names = lambda: channels
    chain.deliver(chain.from_cloud, wire.encode(wire.Names(names)))
    chain.flow(20, uplink=False)
    leases()
    chain.flow(20, uplink=False)
    assert (open_alerts(chain), leases(), chain.gateway.devices.latest[KEY].firing) == ([], [], {})
    assert fault in chain.gateway.health().faults["rule r"]

    chain.device._pipeline.channel_names = lambda: ("door",)
    chain.deliver(chain.from_cloud, wire.encode(wire.Names({KEY: "cold-room"})))
    chain.flow(20, uplink=False)
    report(chain, DOOR, 1)
    assert open_alerts(chain) == ["r"]


def test_rule_keeps_its_alert_while_its_device_is_dead(chain):
    add_rule(chain, when="cold_room.door", alert="warning")
    chain.device._pipeline.channel_names = lambda: ("door",)
    report(chain, DOOR, 1)
    chain.flow(90, site=False, uplink=False)
    assert open_alerts(chain) == ["r"]
    assert "no valid reading" in chain.gateway.health().faults["rule r"]


def test_output_goes_back_when_the_gateway_stops_repeating_itself(monkeypatch):
    monkeypatch.setenv("GPIOZERO_PIN_FACTORY", "mock")
    output = Output("siren", OutputSettings(pin=18), 0, lambda _: None)
    output.site_rules["r"] = Manual(1, 30 * SECOND)
    output.steer([], SECOND)
    assert (output.level, output.control.rule, output.due) == (1, "site:r", 30 * SECOND)
    output.steer([], output.due)
    assert (output.level, output.control.decided_by) == (0, "safe")
    output.close(output.due)


def open_at_gateway(chain):
    chain.flow(12, uplink=False)
    return [alert.rule for alert in chain.gateway.devices.latest[KEY].firing.values()]


def test_gateway_follows_the_agent_when_an_alerts_start_or_end_is_lost(chain):
    incidents = chain.device._pipeline.state.incidents
    incidents["too_warm"] = Incident(7, "critical")
    assert open_at_gateway(chain) == ["too_warm"]
    del incidents["too_warm"]
    assert open_at_gateway(chain) == []


def test_gateway_drops_an_alert_of_its_own_that_no_rule_has_and_names_the_others(chain):
    chain.gateway.writer.write_events(KEY, [Alert(0, 7, "gone", "warning", True)])
    add_rule(chain, when="cold_room.door", alert="critical")
    report(chain, DOOR, 1)
    assert open_at_gateway(chain) == ["r"]
    assert [each.rule for each in chain.gateway.health().firing[KEY]] == ["r"]


@pytest.mark.parametrize("error_s", [365 * 86_400, -3600])
@pytest.mark.parametrize("wrong", ["device", "cloud"])
def test_latest_values_and_their_age_outlast_a_wrong_clock(chain, wrong, error_s):
    latest, level = chain.gateway.devices.latest, Layout((Channel("level", period_ns=SECOND),))
    chain.device_system.is_synchronised = wrong == "device"
    for value, error in enumerate([0, error_s * SECOND, 0]):
        chain.device_system.error, chain.cloud_error = (error, 0) if wrong == "device" else (0, error)
        chain.connect_gateway()
        chain.flow(90)
        assert not value or not latest.is_current(KEY, latest[KEY].readings["level"])
        report(chain, level, value)
        assert latest[KEY].readings["level"].value == value
        assert latest.is_current(KEY, latest[KEY].readings["level"])
