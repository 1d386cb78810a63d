"""Selecting and labelling spans, verdicts, and the forms that start a training. No trainer runs."""

import re

import pytest
from playwright.sync_api import expect

from sixc_core.data.instants import iso, parse_instant

from support.browser import MARKUP, PHONE, fits_the_window, press
from support.dashboard import HOUR, MINUTE, NOON

LAST_HOUR = f"/devices/pump?from={iso(NOON - HOUR)}&to={iso(NOON)}"


@pytest.fixture
def page(browser, dashboard):
    with dashboard.page(browser) as page:
        yield page
        expect(page.locator("main img")).to_have_count(0)


@pytest.fixture(autouse=True)
def no_labels_left(dashboard):
    yield
    for label in dashboard.call("GET", "devices/pump/labels"):
        dashboard.call("DELETE", f"devices/pump/labels/{label['id']}")


def minutes_of(span):
    """Into the last hour."""
    return [round((parse_instant(span[end], 0) - NOON + HOUR) / MINUTE) for end in ("start", "end")]


def labels(dashboard):
    return [
        (each["label"], *minutes_of(each), each["fault"])
        for each in dashboard.call("GET", "devices/pump/labels")
    ]


def points(page, lane, *minutes):
    expect(page.locator(".tick").first).to_be_attached()
    marks = page.locator(f"{lane} .marks")
    marks.evaluate("marks => marks.scrollIntoView({block: 'center'})")
    box = marks.bounding_box()
    return [{"x": box["x"] + box["width"] * each / 60, "y": box["y"] + box["height"] / 2} for each in minutes]


def drag(page, lane, *minutes):
    start, end = points(page, lane, *minutes)
    page.mouse.move(**start)
    page.mouse.down()
    page.mouse.move(**end, steps=3)
    page.mouse.up()


def started(page, dashboard):
    page.wait_for_url(re.compile(r"/models/trainings/\d+"))
    return dashboard.call("GET", f"trainings/{page.url.rpartition('/')[2]}")


def test_a_span_is_labelled_changed_and_deleted_and_a_plain_drag_still_zooms(page, dashboard):
    page.goto(LAST_HOUR)
    bars = page.locator(".labelled")
    drag(page, "[data-labels-lane]", 20, 10)
    page.get_by_label("Class").fill(MARKUP)
    press(page, "Save label")
    expect(bars).to_have_text([MARKUP])
    assert labels(dashboard) == [(MARKUP, 10, 20, True)]

    bars.click()
    drag(page, '[data-channel="health.score"]', 30, 45)
    page.get_by_label("Class").fill("idle")
    page.get_by_label("It is a fault").uncheck()
    press(page, "Save label")
    expect(bars).to_have_text(["idle"])
    assert labels(dashboard) == [("idle", 30, 45, False)]

    bars.click()
    page.get_by_label("It is a fault").check()
    page.get_by_label("Class").fill("Normal")
    press(page, "Save label")
    expect(bars).to_have_text(["normal"])

    bars.click()
    press(page, "Delete label")
    expect(bars).to_have_count(0)
    assert (labels(dashboard), page.url) == ([], dashboard.url + LAST_HOUR)
    drag(page, '[data-channel="health.score"]', 30, 45)
    expect(page).not_to_have_url(dashboard.url + LAST_HOUR)
    expect(page.locator("[data-span]")).to_be_hidden()


def test_the_keyboard_selects_a_span(page, dashboard):
    page.goto(LAST_HOUR)
    expect(page.locator(".tick").first).to_be_attached()
    page.locator(".lanes").focus()
    for key in [*["Shift+ArrowLeft"] * 10, "[", *["Shift+ArrowRight"] * 5, "]"]:
        page.keyboard.press(key)
    expect(page.locator("[data-length]")).to_have_text("3 min")
    page.get_by_label("Start of the span").fill("2026-07-01T11:50")
    page.get_by_role("button", name="Label as normal").press("Enter")
    expect(page.locator(".labelled")).to_have_text(["normal"])
    assert labels(dashboard) == [("normal", 50, 57, False)]


def test_a_finger_selects_a_span_to_learn_from_and_the_training_can_be_cancelled(browser, dashboard):
    with dashboard.page(browser, viewport=PHONE, has_touch=True) as page:
        page.goto(LAST_HOUR)
        start, middle, end = points(page, "[data-labels-lane]", 6, 24, 48)
        screen = page.context.new_cdp_session(page)
        for kind, touches in (("Start", [start]), ("Move", [middle]), ("Move", [end]), ("End", [])):
            screen.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": touches})
        expect(page.locator("[data-length]")).to_have_text("42 min")
        assert fits_the_window(page)
        press(page, "Learn what normal looks like")
        training = started(page, dashboard)
        assert (minutes_of(training), training["scope"], training["deploy"]) == ([6, 48], "device pump", True)
        press(page, "Cancel")
        expect(page.locator("[data-trained]")).to_have_text("Cancelled")
        page.get_by_role("link", name="Change and try again").click()
        expect(page.locator("input[name=start]")).to_have_value(re.compile("2026-07-01T11:0[56]"))
        assert fits_the_window(page)


def test_the_form_sends_only_what_belongs_to_its_task(page, dashboard):
    page.goto("/models/train")
    page.get_by_label("For", exact=True).select_option("pump")
    page.wait_for_url("**/train?on=pump*")
    page.get_by_text("More settings").click()
    page.get_by_label("Odd windows before an alarm").fill("3")
    page.get_by_label("Forecast a channel").check()
    expect(page.get_by_label("Odd windows before an alarm")).to_be_hidden()
    page.get_by_label("Channel to forecast").select_option("motor.current")
    page.get_by_label("Readings ahead").fill("600")
    expect(page.locator("[data-ahead]")).to_have_text("That is 10 min.")
    page.get_by_label("Readings to learn from").select_option("-15m")
    page.get_by_role("checkbox", name="motor.pressure").check()
    press(page, "Train")
    training = started(page, dashboard)
    wanted = {"task": "forecast", "target": "motor.current", "horizon": 600, "channels": ["motor.pressure"]}
    assert wanted.items() <= training["recipe"].items()
    assert (minutes_of(training), training["deploy"]) == ([45, 60], False)

    page.goto("/models/train?on=pump&task=forecast")
    page.get_by_label("Find states").check()
    page.get_by_label("raw waveforms").check()
    press(page, "Train and deploy")
    training = started(page, dashboard)
    assert {"task": "cluster", "target": "", "waveform": True}.items() <= training["recipe"].items()
    assert training["deploy"]


def test_a_tag_learns_in_one_action(page, dashboard):
    page.goto("/tags/cold")
    press(page, "Learn what normal looks like")
    assert started(page, dashboard)["scope"] == "tag cold"


def test_verdicts_are_given_in_the_list_and_changed_on_the_page(page, dashboard):
    page.goto("/alerts?device=fridge")
    (alert,) = dashboard.call("GET", "alerts", device="fridge")
    given = page.locator('.verdict [aria-pressed="true"]')
    press(page, "False alarm")
    expect(given).to_have_text(["False alarm"])
    assert dashboard.call("GET", f"alerts/{alert['id']}")["verdict"] is False
    page.get_by_role("link", name="too_warm").click()
    page.wait_for_url(f"**/alerts/{alert['id']}")
    press(page, "Real")
    expect(given).to_have_text(["Real"])
    assert dashboard.call("GET", f"alerts/{alert['id']}")["verdict"] is True
    press(page, "Real")
    expect(given).to_have_count(0)


def test_a_viewer_sees_labels_arrive_and_cannot_change_them(browser, dashboard):
    with dashboard.page(browser, dashboard.token("viewer")) as page:
        page.goto(LAST_HOUR)
        expect(page.locator("#connection")).to_have_text("Live")
        dashboard.call("POST", "devices/pump/labels", {"start": "-30m", "end": "-20m", "label": "dry run"})
        expect(page.locator(".labelled")).to_have_text(["dry run"])
        expect(page.locator("[data-span], [data-select], button.labelled")).to_have_count(0)
        page.goto("/alerts")
        expect(page.locator("main [data-api]")).to_have_count(0)
