"""The first promise, with real processes: every reading is stored exactly once, bit for bit."""

import signal
from datetime import UTC, datetime

import pytest

from support.recording import assert_comes_back, replay, stored, write_recording
from support.site import BROKERS
from support.waiting import wait_for


@pytest.mark.parametrize("broker", BROKERS)
def test_replay_comes_back_identical_through_kills_of_gateway_and_cloud(site, broker):
    expected = write_recording(site.folder / "pump.csv", 6000)
    gateway = site.start_gateway(broker=broker, settings='flush = "0s"')
    device = site.start_device("pump", replay(4), "--until-done")

    wait_for(lambda: stored(site) > 100)
    gateway.kill()
    gateway.start()
    before = stored(site)
    wait_for(lambda: stored(site) > before, "readings through the restarted gateway")
    site.cloud.kill()
    # What the gateway acknowledges now is on its disk and nowhere else.
    assert device.wait() == 0
    gateway.kill()
    site.cloud.start()
    gateway.start()
    site.wait_for_cloud()

    assert_comes_back(site, expected)


def test_killed_agent_goes_on_where_it_was_and_the_gap_is_shown(site):
    expected = write_recording(site.folder / "pump.csv", 3000)
    site.start_gateway(settings='flush = "0s"')
    device = site.start_device("pump", replay(4), "--until-done")

    wait_for(lambda: stored(site) > 100)
    device.kill()
    device.start()

    assert device.wait() == 0
    assert_comes_back(site, expected)
    assert len(wait_for(lambda: site.device("pump")["gaps_after"])) == 1


def test_replay_at_full_speed_waits_for_a_small_outbox_and_a_second_run_adds_nothing(site):
    expected = write_recording(site.folder / "pump.csv", 200_000)
    site.start_gateway()
    device = site.start_device("pump", replay('"max"', 'outbox_limit = "3MB"'), "--until-done")
    assert device.wait() == 0
    device.start()
    assert device.wait() == 0

    assert_comes_back(site, expected)
    assert site.device("pump")["gaps_after"] == []


def test_a_damaged_seed_does_not_make_a_joined_device_use_its_token_again(site):
    site.start_gateway()
    agent = site.start_device("room", '[sensors.air]\ndriver = "simulated_cold_room"')
    agent.wait_for_log("connected to the gateway")
    assert agent.stop() == 0
    (agent.folder / "seed").write_bytes(bytes(32))

    agent.start()

    wait_for(lambda: agent.log.count("connected to the gateway") == 2 or agent.popen.poll())
    assert agent.stop() == 0, agent.log


def test_device_works_alone_and_delivers_once_it_has_joined(site):
    file = site.folder / "room.toml"
    file.write_text(
        """
        [sensors.air]
        driver = "simulated_cold_room"
        every = "50ms"
        [outputs.lamp]
        pin = 17
        [rules.cold]
        when = "air.temperature < 20"
        set = { lamp = true }
        alert = "info"
        """
    )
    began = datetime.now(UTC)
    alone = site.launch("room", "device", "run", file)
    alone.wait_for_log("rule cold fired")
    assert alone.stop() == 0
    ended = datetime.now(UTC)

    site.start_gateway()
    site.start_device("room", file.read_text())

    def levels():
        return [row["lamp"] for row in site.export("room", "lamp")]

    wait_for(lambda: levels() == ["0", "1", "0", "0", "1"], "safe, on, safe at exit, safe at start, on")
    assert began <= datetime.fromisoformat(site.export("room", "lamp")[1]["time"]) <= ended
    # The incident went on across the restart, so it did not fire again.
    assert [(alert["rule"], alert["state"]) for alert in site.get("/api/alerts")] == [("cold", "firing")]


def test_full_gateway_outbox_sheds_the_oldest_and_counts_it(site):
    expected = write_recording(site.folder / "pump.csv", 40_000)
    site.start_gateway(settings='outbox_limit = "300kB"')
    site.start_device("pump", "").wait_for_log("connected to the gateway")
    device = site.processes[-1]
    assert device.stop() == 0
    site.cloud.kill()
    (site.folder / "pump.toml").write_text(replay('"max"'))
    device.arguments.append("--until-done")
    device.start()
    assert device.wait() == 0
    site.cloud.start()
    site.wait_for_cloud()

    wait_for(lambda: site.device("pump")["lost"] + 3 * stored(site) == 3 * 40_000, "the loss to be counted")
    rows = site.export("pump")
    assert 1000 < len(rows) < 20_000
    assert list(rows[-1].values()) == expected[-1]


def test_frozen_gateway_is_given_up_and_everything_arrives_when_it_thaws(site):
    expected = write_recording(site.folder / "pump.csv", 900)
    gateway = site.start_gateway(settings='flush = "0s"')
    device = site.start_device("pump", replay(3), "--until-done")
    wait_for(lambda: stored(site) > 10)

    gateway.popen.send_signal(signal.SIGSTOP)
    device.wait_for_log("has stopped answering")
    gateway.popen.send_signal(signal.SIGCONT)

    assert device.wait() == 0
    assert_comes_back(site, expected)
