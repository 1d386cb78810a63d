"""Alerts through real processes, to a real webhook and mail server."""

import json

from support.mailboxes import SECRET, mail_server, webhook
from support.waiting import wait_for

ROOM = """
flush = "100ms"
[sensors.air]
driver = "simulated_cold_room"
every = "200ms"
"""
REPLAY = """
[sensors.tank]
driver = "replay"
file = "tank.csv"
speed = "max"
"""


def test_rule_from_the_api_and_silence_reach_people_across_restarts(site):
    def alerts():
        return sorted((each["device"], each["rule"], each["state"]) for each in site.get("/api/alerts"))

    with webhook() as hook, mail_server() as inbox:
        gateway = site.start_gateway()
        room = site.start_device("room", ROOM)
        (site.folder / "tank.csv").write_text("time,level\n2024-01-01 00:00:00,1\n2024-01-01 00:00:01,2\n")
        assert site.start_device("tank", REPLAY, "--until-done").wait() == 0
        wait_for(lambda: site.value("room", "air.temperature"), "readings")
        site.sixc("notify", "add", "crew", input=f"{hook.url}\n")
        site.post("/api/notification-targets", {"url": inbox.url})

        hook.open.clear()  # it hangs, which must not hold up the mail
        rule = {"name": "damp", "device": "room", "when": "air.humidity > 0", "advice": "Air the room"}
        site.post("/api/rules", rule)
        (mail,) = wait_for(lambda: inbox.received, "the mail")
        assert mail["Subject"] == "Warning: damp on room"
        assert "What to do: Air the room" in mail.get_content()
        assert f"{site.url}/alerts/1" in mail.get_content()
        hook.open.set()
        wait_for(lambda: {each["state"] for each in site.get("/api/alerts/1/notifications")} == {"sent"})
        assert site.sixc("ack", 1).stdout == "1 acknowledged\n"

        for process in (site.cloud, gateway):
            process.kill()
            process.start()
        site.wait_for_cloud()
        wait_for(
            lambda: site.device("room")["online"] and site.device("room")["queue_bytes"] == 0, "the room"
        )
        room.kill()
        site.api.put("/api/alert-settings", json={"grace_s": 5})
        wait_for(lambda: len(hook.received) > 1, "the notice of silence")
        assert [each["title"] for each in hook.received] == [
            "Warning: damp on room",
            "Warning: device room is silent",
        ]
        assert alerts() == [("room", "damp", "acknowledged"), ("room", "silent:device", "firing")]

        site.api.delete("/api/rules/damp")
        wait_for(lambda: ("room", "damp", "resolved") in alerts(), "the end of the removed rule's alert")
        assert [each["rule"] for each in json.loads(site.sixc("alerts", "--json").stdout)] == [
            "silent:device"
        ]
    assert SECRET not in site.cloud.log


def test_a_replaced_gateways_alert_ends_by_itself(site):
    old = site.start_gateway()
    room = site.start_device("room", ROOM)
    wait_for(lambda: site.value("room", "air.temperature"), "readings")
    site.post("/api/rules", {"name": "damp", "device": "room", "when": "air.humidity > 0"})
    wait_for(lambda: site.get("/api/alerts"), "the alert")
    room.kill()
    old.kill()
    site.start_gateway(folder="spare")
    wait_for(lambda: site.get("/api/alerts/1")["state"] == "resolved", "its end")


def test_rule_whose_sensor_is_renamed_ends_its_alert_and_says_why(site):
    site.start_gateway()
    room = site.start_device("room", ROOM)
    wait_for(lambda: site.value("room", "air.temperature"), "readings")
    site.post("/api/rules", {"name": "damp", "device": "room", "when": "air.humidity > 0"})
    wait_for(lambda: site.get("/api/alerts"), "the alert")
    room.stop()
    (site.folder / "room.toml").write_text(ROOM.replace("sensors.air", "sensors.air2"))
    room.start()
    wait_for(lambda: site.get("/api/alerts/1")["state"] == "resolved", "its end")
    wait_for(lambda: site.get("/api/rules/problems"), "the problem")
    assert "no channel 'air.humidity'; did you mean 'air2.humidity'" in site.sixc("rules").stdout
