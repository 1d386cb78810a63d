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


def test_incident_makes_one_notice_with_its_advice_and_link(plant, hook):
    plant.add_target(hook.url)
    plant.fire(severity="critical", advice="Shut the door", values={"air.temperature": 9.25}, causes=["fan"])
    plant.later(2)
    plant.fire(severity="critical")
    plant.later(600)
    plant.resolve()
    plant.later(600)
    (notice,) = hook.received
    assert (notice["title"], notice["type"]) == ("Critical: too_warm on fridge", "failure")
    for part in (
        "What to do: Shut the door",
        "air.temperature = 9.25",
        "Driven by: fan",
        "127.0.0.1/alerts/1",
    ):
        assert part in notice["message"]
    assert [each["state"] for each in plant.call("GET", "alerts/1/notifications")] == ["sent"]


def test_all_clear_follows_once_if_asked_for(plant, hook):
    plant.add_target(hook.url, all_clear=True)
    plant.fire()
    plant.later(2)
    plant.later(298)
    for _ in range(2):
        plant.resolve()
        plant.later(60)
    assert titles(hook) == ["Warning: too_warm on fridge", "Resolved (warning): too_warm on fridge"]
    assert "for 5 min" in hook.received[1]["message"]


@pytest.mark.parametrize("order", [("fire", "resolve"), ("resolve", "fire")])
@pytest.mark.parametrize(("apart_s", "queue"), [(0, Queue()), (8, Queue()), (90, Queue(5000, 900))])
def test_incident_that_began_and_ended_offline_notifies_once(plant, hook, order, apart_s, queue):
    plant.add_target(hook.url, all_clear=True)
    plant.report(queue=queue)
    first, second = order
    getattr(plant, first)(ago_s=3600 if first == "fire" else 3000)
    for _ in range(apart_s // 2):
        plant.later(2)
    getattr(plant, second)(ago_s=apart_s + (3600 if second == "fire" else 3000))
    for _ in range(3):
        plant.later(600)
    assert titles(hook) == ["Resolved (warning): too_warm on fridge"]
    assert "air.temperature > 8" in hook.received[0]["message"]
    assert "for 10 min" in hook.received[0]["message"]


def test_old_incident_that_is_still_firing_is_told_soon_and_an_end_alone_eventually(plant, hook):
    plant.add_target(hook.url)
    plant.fire(ago_s=3600)
    plant.resolve(2, device="pump")
    plant.later(12)
    assert titles(hook) == ["Warning: too_warm on fridge"]
    plant.later(600)
    assert titles(hook)[1:] == ["Resolved (warning): too_warm on pump"]


def test_flood_from_a_backlog_becomes_one_message_led_by_what_still_fires(plant, hook):
    plant.add_target(hook.url)
    for incident in range(1, 31):
        plant.fire(incident, ago_s=9000 - incident)
        plant.resolve(incident, ago_s=8000)
    plant.fire(31, device="pump", rule="dry", advice="Open the valve")
    plant.later(2)
    plant.later(600)
    assert titles(hook) == ["31 alerts, 1 still firing"]
    lines = hook.received[0]["message"].splitlines()
    assert lines[0].startswith("Warning: dry on pump")
    assert (lines[1], lines[-1]) == ("What to do: Open the valve", "And 11 more: http://127.0.0.1/alerts")


def test_each_target_has_its_own_least_severity(plant, hook):
    with webhook() as pager:
        plant.add_target(hook.url, name="log", min_severity="info")
        plant.add_target(pager.url, name="pager", min_severity="critical")
        for incident, severity in enumerate(["info", "warning", "critical"]):
            plant.fire(incident, severity=severity)
        plant.later(2)
        assert (len(hook.received), titles(pager)) == (3, ["Critical: too_warm on fridge"])


def test_new_target_is_not_told_of_earlier_incidents(plant, hook):
    plant.fire()
    plant.add_target(hook.url, all_clear=True)
    plant.resolve()
    plant.later(600)
    assert hook.received == []


def test_failed_notice_backs_off_survives_a_restart_and_arrives_once(plant, hook):
    plant.add_target(hook.url)
    hook.status = 503
    plant.fire()
    tried_at = []
    for second in range(1, 41):
        plant.later(1)
        tried_at += [second] * (hook.attempts - len(tried_at))
    assert tried_at == [1, 6, 16, 36]
    (target,) = plant.call("GET", "notification-targets")
    assert (target["waiting"], "503" in target["error"]) == (1, True)
    hook.status = 200
    plant.restart(down_s=3600)
    plant.later(1)
    plant.later(3600)
    assert titles(hook) == ["Warning: too_warm on fridge"]
    assert plant.call("GET", "notification-targets")[0]["error"] == ""


def test_notice_that_was_being_sent_at_a_crash_is_sent_afterwards(plant, hook):
    plant.add_target(hook.url)
    plant.fire()
    plant.wait(2)
    assert claim_targets(plant.cloud) == [1]
    assert claim_targets(plant.cloud) == []
    plant.restart(down_s=60)
    plant.notify()
    assert len(hook.received) == 1


def test_end_that_arrives_while_the_start_is_being_sent_is_not_lost(plant, hook):
    plant.add_target(hook.url, all_clear=True)
    plant.fire()
    plant.wait(2)
    hook.open.clear()
    sender = threading.Thread(target=serve_target, args=(plant.cloud, *claim_targets(plant.cloud)))
    sender.start()
    wait_for(lambda: hook.attempts)
    plant.resolve()
    hook.open.set()
    sender.join()
    plant.later(2)
    assert [each["type"] for each in hook.received] == ["warning", "success"]


def test_sensor_fault_is_told_only_if_it_lasts(plant, hook):
    plant.add_target(hook.url)
    plant.fire(1, rule="sensor:air")
    plant.fire(2, rule="sensor:gps")
    plant.later(20)
    plant.resolve(1, rule="sensor:air")
    plant.later(20)
    assert hook.received == []
    plant.later(20)
    assert titles(hook) == ["Warning: sensor:gps on fridge"]
    assert plant.call("GET", "alerts/1/notifications")[0]["state"] == "too brief"


def test_markup_quotes_and_line_breaks_stay_text(plant, hook):
    with mail_server() as inbox:
        plant.add_target(inbox.url)
        plant.add_target(f"{inbox.url}&format=html", name="rich mail")
        plant.add_target(hook.url)
        plant.add_target(f"{hook.url}&format=markdown", name="chat")
        plant.fire(rule=f"{MARKUP}\r\nBcc: x@example.com", message=MARKUP, advice=f"{MARKUP} [a](b) *8 °C*")
        plant.later(2)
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


def test_test_button_says_whether_it_worked(plant, hook):
    plant.add_target(hook.url, name="crew")
    assert plant.call("POST", "notification-targets/1/test")["sent_at"]
    assert titles(hook) == ["Test from sixc"]
    hook.status = 404
    assert "error=404" in plant.refusal("POST", "notification-targets/1/test")


def test_url_is_for_admins_and_shown_nowhere(plant, hook, caplog):
    caplog.set_level(logging.DEBUG, "sixc_cloud")
    dead = f"json://crew:{SECRET}@127.0.0.1:{free_port()}/{SECRET}?token={SECRET}"
    shown = [plant.add_target(hook.url), plant.call("PATCH", "notification-targets/1", {"url": dead})]
    plant.fire()
    plant.later(2)
    shown += [
        plant.refusal("POST", "notification-targets/1/test"),
        plant.refusal("POST", "notification-targets", {"url": f"nonsense://{SECRET}"}),
        plant.refusal("POST", "notification-targets", {"url": SECRET * 999}),
        plant.call("GET", "notification-targets"),
        plant.call("GET", "audit"),
        plant.admin.get("/alerts/notifications").text,
        caplog.text,
    ]
    assert "cannot notify JSON" in caplog.text
    assert SECRET not in str(shown)
    operator = plant.client(plant.token("operator"))
    assert {
        operator.get(path).status_code for path in ("/api/notification-targets", "/alerts/notifications")
    } == {403}


def test_changing_a_target_keeps_its_url_and_removing_it_drops_its_queue(plant, hook):
    plant.add_target(hook.url, name="crew")
    assert "already" in plant.refusal("POST", "notification-targets", {"name": "crew", "url": hook.url})
    plant.call("PATCH", "notification-targets/1", {"name": "night", "url": "", "min_severity": "info"})
    plant.fire(severity="info")
    plant.later(2)
    plant.fire(2)
    plant.call("DELETE", "notification-targets/1")
    plant.later(2)
    assert titles(hook) == ["Info: too_warm on fridge"]
