import html
import logging
import threading

import pytest

from sixc_cloud.features.alerts.notifier import claim_targets, serve_target
from sixc_core.protocol.wire import Queue

from support.browser import MARKUP
from support.mailboxes import SECRET, mail_server, webhook
from support.ports import free_port
from support.waiting import wait_for


def titles(hook):
    return [each["title"] for each in hook.received]


def test_incident_makes_one_notice_with_its_advice_and_link(fleet, hook):
    fleet.add_target(hook.url)
    fleet.fire(severity="critical", advice="Shut the door", values={"air.temperature": 9.25}, causes=["fan"])
    fleet.later(2)
    fleet.fire(severity="critical")
    fleet.later(600)
    fleet.resolve()
    fleet.later(600)
    (notice,) = hook.received
    assert (notice["title"], notice["type"]) == ("Critical: too_warm on fridge", "failure")
    for part in (
        "What to do: Shut the door",
        "air.temperature = 9.25",
        "Driven by: fan",
        "127.0.0.1/alerts/1",
    ):
        assert part in notice["message"]
    assert [each["state"] for each in fleet.call("GET", "alerts/1/notifications")] == ["sent"]


def test_all_clear_follows_once_if_asked_for(fleet, hook):
    fleet.add_target(hook.url, all_clear=True)
    fleet.fire()
    fleet.later(2)
    fleet.later(298)
    for _ in range(2):
        fleet.resolve()
        fleet.later(60)
    assert titles(hook) == ["Warning: too_warm on fridge", "Resolved (warning): too_warm on fridge"]
    assert "for 5 min" in hook.received[1]["message"]


@pytest.mark.parametrize("order", [("fire", "resolve"), ("resolve", "fire")])
@pytest.mark.parametrize(("apart_s", "queue"), [(0, Queue()), (8, Queue()), (90, Queue(5000, 900))])
def test_incident_that_began_and_ended_offline_notifies_once(fleet, hook, order, apart_s, queue):
    fleet.add_target(hook.url, all_clear=True)
    fleet.report(queue=queue)
    first, second = order
    getattr(fleet, first)(ago_s=3600 if first == "fire" else 3000)
    for _ in range(apart_s // 2):
        fleet.later(2)
    getattr(fleet, second)(ago_s=apart_s + (3600 if second == "fire" else 3000))
    for _ in range(3):
        fleet.later(600)
    assert titles(hook) == ["Resolved (warning): too_warm on fridge"]
    assert "air.temperature > 8" in hook.received[0]["message"]
    assert "for 10 min" in hook.received[0]["message"]


def test_old_incident_that_is_still_firing_is_told_soon_and_an_end_alone_eventually(fleet, hook):
    fleet.add_target(hook.url)
    fleet.fire(ago_s=3600)
    fleet.resolve(2, device="pump")
    fleet.later(12)
    assert titles(hook) == ["Warning: too_warm on fridge"]
    fleet.later(600)
    assert titles(hook)[1:] == ["Resolved (warning): too_warm on pump"]


def test_flood_from_a_backlog_becomes_one_message_led_by_what_still_fires(fleet, hook):
    fleet.add_target(hook.url)
    for incident in range(1, 31):
        fleet.fire(incident, ago_s=9000 - incident)
        fleet.resolve(incident, ago_s=8000)
    fleet.fire(31, device="pump", rule="dry", advice="Open the valve")
    fleet.later(2)
    fleet.later(600)
    assert titles(hook) == ["31 alerts, 1 still firing"]
    lines = hook.received[0]["message"].splitlines()
    assert lines[0].startswith("Warning: dry on pump")
    assert (lines[1], lines[-1]) == ("What to do: Open the valve", "And 11 more: http://127.0.0.1/alerts")


def test_each_target_has_its_own_least_severity(fleet, hook):
    with webhook() as pager:
        fleet.add_target(hook.url, name="log", min_severity="info")
        fleet.add_target(pager.url, name="pager", min_severity="critical")
        for incident, severity in enumerate(["info", "warning", "critical"]):
            fleet.fire(incident, severity=severity)
        fleet.later(2)
        assert (len(hook.received), titles(pager)) == (3, ["Critical: too_warm on fridge"])


def test_new_target_is_not_told_of_earlier_incidents(fleet, hook):
    fleet.fire()
    fleet.add_target(hook.url, all_clear=True)
    fleet.resolve()
    fleet.later(600)
    assert hook.received == []


def test_failed_notice_backs_off_survives_a_restart_and_arrives_once(fleet, hook):
    fleet.add_target(hook.url)
    hook.status = 503
    fleet.fire()
    tried_at = []
    for second in range(1, 41):
        fleet.later(1)
        tried_at += [second] * (hook.attempts - len(tried_at))
    assert tried_at == [1, 6, 16, 36]
    (target,) = fleet.call("GET", "notification-targets")
    assert (target["waiting"], "503" in target["error"]) == (1, True)
    hook.status = 200
    fleet.restart(down_s=3600)
    fleet.later(1)
    fleet.later(3600)
    assert titles(hook) == ["Warning: too_warm on fridge"]
    assert fleet.call("GET", "notification-targets")[0]["error"] == ""


def test_notice_that_was_being_sent_at_a_crash_is_sent_afterwards(fleet, hook):
    fleet.add_target(hook.url)
    fleet.fire()
    fleet.wait(2)
    assert claim_targets(fleet.cloud) == [1]
    assert claim_targets(fleet.cloud) == []
    fleet.restart(down_s=60)
    fleet.notify()
    assert len(hook.received) == 1


def test_end_that_arrives_while_the_start_is_being_sent_is_not_lost(fleet, hook):
    fleet.add_target(hook.url, all_clear=True)
    fleet.fire()
    fleet.wait(2)
    hook.open.clear()
    sender = threading.Thread(target=serve_target, args=(fleet.cloud, *claim_targets(fleet.cloud)))
    sender.start()
    wait_for(lambda: hook.attempts)
    fleet.resolve()
    hook.open.set()
    sender.join()
    fleet.later(2)
    assert [each["type"] for each in hook.received] == ["warning", "success"]


def test_sensor_fault_is_told_only_if_it_lasts(fleet, hook):
    fleet.add_target(hook.url)
    fleet.fire(1, rule="sensor:air")
    fleet.fire(2, rule="sensor:gps")
    fleet.later(20)
    fleet.resolve(1, rule="sensor:air")
    fleet.later(20)
    assert hook.received == []
    fleet.later(20)
    assert titles(hook) == ["Warning: sensor:gps on fridge"]
    assert fleet.call("GET", "alerts/1/notifications")[0]["state"] == "too brief"


def test_markup_quotes_and_line_breaks_stay_text(fleet, hook):
    with mail_server() as inbox:
        fleet.add_target(inbox.url)
        fleet.add_target(f"{inbox.url}&format=html", name="rich mail")
        fleet.add_target(hook.url)
        fleet.add_target(f"{hook.url}&format=markdown", name="chat")
        fleet.fire(rule=f"{MARKUP}\r\nBcc: x@example.com", message=MARKUP, advice=f"{MARKUP} [a](b) *8 °C*")
        fleet.later(2)
    (simple, mail), (plain, markdown) = inbox.received, hook.received
    assert mail["Subject"] == plain["title"] == f"Warning: {MARKUP} Bcc: x@example.com on fridge"
    assert (mail["To"], mail["Bcc"]) == ("crew@example.com", None)
    assert simple.get_content_type() == "text/plain"
    assert f"Why: {MARKUP}" in simple.get_content()
    page = mail.get_body(["html"]).get_content()
    assert "<img" not in page
    assert f"What to do: {MARKUP} [a](b) *8 °C*" in html.unescape(page).replace("\xa0", " ")
    assert f"Why: {MARKUP}" in plain["message"]
    assert "[a](b)" not in markdown["message"]


def test_test_button_says_whether_it_worked(fleet, hook):
    fleet.add_target(hook.url, name="crew")
    assert fleet.call("POST", "notification-targets/1/test")["sent_at"]
    assert titles(hook) == ["Test from sixc"]
    hook.status = 404
    assert "error=404" in fleet.refusal("POST", "notification-targets/1/test")


def test_url_is_for_admins_and_shown_nowhere(fleet, hook, caplog):
    caplog.set_level(logging.DEBUG, "sixc_cloud")
    dead = f"json://crew:{SECRET}@127.0.0.1:{free_port()}/{SECRET}?token={SECRET}"
    shown = [fleet.add_target(hook.url), fleet.call("PATCH", "notification-targets/1", {"url": dead})]
    fleet.fire()
    fleet.later(2)
    shown += [
        fleet.refusal("POST", "notification-targets/1/test"),
        fleet.refusal("POST", "notification-targets", {"url": f"nonsense://{SECRET}"}),
        fleet.refusal("POST", "notification-targets", {"url": SECRET * 999}),
        fleet.call("GET", "notification-targets"),
        fleet.call("GET", "audit"),
        fleet.admin.get("/alerts/notifications").text,
        caplog.text,
    ]
    assert "cannot notify JSON" in caplog.text
    assert SECRET not in str(shown)
    operator = fleet.client(fleet.token("operator"))
    assert {
        operator.get(path).status_code for path in ("/api/notification-targets", "/alerts/notifications")
    } == {403}


def test_changing_a_target_keeps_its_url_and_removing_it_drops_its_queue(fleet, hook):
    fleet.add_target(hook.url, name="crew")
    assert "already" in fleet.refusal("POST", "notification-targets", {"name": "crew", "url": hook.url})
    fleet.call("PATCH", "notification-targets/1", {"name": "night", "url": "", "min_severity": "info"})
    fleet.fire(severity="info")
    fleet.later(2)
    fleet.fire(2)
    fleet.call("DELETE", "notification-targets/1")
    fleet.later(2)
    assert titles(hook) == ["Info: too_warm on fridge"]
