"""The pages under /alerts."""

import socket
import threading

import numpy as np
import pytest
from playwright.sync_api import expect

from sixc_core.data.durations import SECOND
from sixc_core.runtime.http_server import serve_http
from sixc_core.runtime.workers import Workers

from support.browser import MARKUP, PHONE, fits_the_window, watched_page
from support.mailboxes import SECRET, webhook
from support.scripted_fleet import AIR, ScriptedFleet


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    monkeypatch.setattr(threading, "excepthook", threading.excepthook)
    with ScriptedFleet(tmp_path) as fleet, socket.create_server(("127.0.0.1", 0)) as listener:
        fleet.url, workers = f"http://127.0.0.1:{listener.getsockname()[1]}", Workers()
        workers.on_stop(fleet.cloud.live.close)
        server = serve_http(fleet.app, listener, None, workers, lifespan="off")
        yield fleet
        workers.stop()
        server.join()


@pytest.fixture
def page(browser, fleet):
    with watched_page(browser, fleet.url, fleet.cloud.admin_token) as page:
        page.on("dialog", lambda question: question.accept())
        yield page


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_list_follows_alerts_live_and_filters_and_acknowledges_them(fleet, page):
    page.goto("/alerts")
    expect(page.get_by_text("No alerts so far")).to_be_visible()
    fleet.fire(rule=MARKUP, message=MARKUP, advice=MARKUP)
    fleet.fire(2, device="pump", rule="dry", severity="critical")
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(2)
    expect(rows.last.get_by_text(MARKUP, exact=True)).to_have_count(3)
    press(page, "Acknowledge dry on pump")
    expect(rows.last).to_contain_text("Acknowledged")
    page.get_by_label("State").select_option("firing")
    expect(rows).to_have_count(1)
    assert page.url.endswith("/alerts?state=firing")

    rows.get_by_role("link", name="Mute").click()
    expect(page.get_by_label("Rule")).to_have_value(MARKUP)
    page.get_by_label("Reason").fill(MARKUP)
    press(page, "Mute")
    expect(page.locator("#mutes li")).to_contain_text(f"{MARKUP} on device fridge")
    page.goto("/alerts?state=firing")
    expect(rows).to_contain_text("Muted")
    fleet.resolve()
    expect(page.get_by_text("No alert matches")).to_be_visible()


def test_rule_is_previewed_saved_edited_paused_and_removed(fleet, page):
    times = fleet.now - SECOND * np.arange(3000, 0, -1)
    fleet.store("fridge", AIR, times, 4 + 5 * (np.arange(3000) % 1000 < 400))
    fleet.call("PATCH", "devices/fridge", {"tags": ["cold"]})
    page.expected_errors = ["400"]
    page.goto("/alerts/rules")
    page.get_by_label("Name").fill("too_warm")
    page.get_by_label("Or all with the tag").select_option("cold")
    press(page, "air.temperature 4 °C")
    page.keyboard.type("=> 8")
    press(page, "Preview last week")
    expect(page.get_by_role("alert")).to_contain_text("when: write `==`")
    page.get_by_label("Fires when").fill("air.temperature > 8")
    page.get_by_label("For at least").fill("5m")
    page.get_by_label("Advice").fill(MARKUP)
    press(page, "Preview last week")
    expect(page.locator("#preview")).to_contain_text("would have fired 3 times in the last week, for 5 min")
    press(page, "Save rule")
    expect(page.locator("#rules li")).to_contain_text(MARKUP)

    page.get_by_role("link", name="Edit too_warm").click()
    expect(page.get_by_label("For at least")).to_have_value("5m")
    page.get_by_label("Device").select_option("fridge")
    press(page, "Save rule")
    expect(page.locator("#rules li")).to_contain_text("on fridge")
    press(page, "Pause too_warm")
    expect(page.locator("#rules li")).to_contain_text("Paused")
    (rule,) = fleet.call("GET", "rules")
    assert (rule["tag"], rule["for_s"], rule["advice"], rule["enabled"]) == ("", 300, MARKUP, False)
    page.get_by_label("Grace time").select_option("600")
    press(page, "Set grace time")
    expect(page.get_by_text("silent for 10 min")).to_be_visible()
    press(page, "Remove too_warm")
    expect(page.get_by_text("No rules yet")).to_be_visible()


def test_mutes_take_the_browsers_time_zone(fleet, page):
    page.goto("/alerts/mutes")
    page.get_by_label("When").select_option("Every week")
    page.get_by_label("Sun").uncheck()
    press(page, "Mute")
    expect(page.locator("#mutes li")).to_contain_text("Fri, Sat from 22:00 to 06:00 (Europe/Berlin)")
    page.get_by_label("When").select_option("Between two times")
    page.get_by_label("Or site").select_option("plant")
    page.get_by_label("Starts").fill("2099-01-01T08:00")
    page.get_by_label("Ends").fill("2099-01-01T12:00")
    press(page, "Mute")
    press(page, "Unmute all alerts")
    expect(page.locator("#mutes li")).to_have_count(1)
    expect(page.locator("#mutes li")).to_contain_text("site plant")
    assert fleet.call("GET", "mutes")[0]["starts"].startswith("2099-01-01T07:00")


def test_target_is_added_and_tested_and_its_url_never_comes_back(fleet, page):
    page.expected_errors = ["400"]
    page.goto("/alerts/notifications")
    with webhook() as hook:
        page.locator("#new-target").get_by_label("Name").fill(MARKUP)
        page.locator("#new-target").get_by_label("Apprise URL").fill(hook.url)
        press(page, "Add target")
        press(page, f"Send a test to {MARKUP}")
        expect(page.locator("#targets li")).to_contain_text("Working")
        assert len(hook.received) == 1
    press(page, f"Send a test to {MARKUP}")
    expect(page.locator("#targets li")).to_contain_text("Failing")
    press(page, f"Edit {MARKUP}")
    page.get_by_role("dialog").get_by_label("Least severity").select_option("critical")
    press(page, "Save")
    expect(page.locator("#targets li")).to_contain_text("Critical alerts")
    assert SECRET not in page.content()


@pytest.mark.parametrize("role", ["viewer", "admin"])
def test_pages_fit_a_phone_and_offer_only_what_the_role_allows(browser, fleet, role):
    fleet.store("fridge", AIR, [fleet.now], [4])
    fleet.fire(rule="w" * 200, message="w" * 2000)
    fleet.call(
        "POST",
        "rules",
        {"name": "w" * 64, "device": "fridge", "when": "air.temperature>8", "advice": "w" * 300},
    )
    fleet.call("POST", "mutes", {"for_s": 60, "rule": "w" * 200})
    fleet.add_target("json://127.0.0.1:9", name="w" * 64)
    with watched_page(browser, fleet.url, fleet.token(role), viewport=PHONE) as page:
        for path in ["", "/rules", "/mutes"] + ["/notifications"] * (role == "admin"):
            page.goto(f"/alerts{path}")
            assert fits_the_window(page), path
            assert bool(page.locator("main [data-api]").count()) == (role == "admin"), path


def test_rules_that_cannot_run_say_why(fleet, page):
    fleet.store("fridge", AIR, [fleet.now], [4])
    for name in ("cold", "warm"):
        fleet.call("POST", "rules", {"name": name, "device": "fridge", "when": "air.temperature > 8"})
    fleet.report(stopped_rules={"warm": MARKUP}, own={"faults": {"rule door": "x" * 100}})
    page.set_viewport_size(PHONE)
    page.goto("/alerts/rules")
    cold, warm, door = page.locator("#rules li").all()
    expect(cold).not_to_contain_text("Cannot run")
    expect(warm).to_contain_text(f"Cannot run: fridge {MARKUP}")
    expect(door).to_contain_text("in the gateway.toml of plant")
    assert fits_the_window(page)
