"""The pages on a running site: real processes, a real forecast model, and a real session."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from sixc_core.data.durations import SECOND
from sixc_models.training import Recording, train_forecast

from support.browser import watched_page
from support.site import Site
from support.waiting import wait_for

PUMP = """
flush = "100ms"

[sensors.pump]
driver = "simulated_pump"
every = "250ms"

[outputs.trip]
pin = 22

[outputs.motor]
pin = 17

[models.outlook]
file = "outlook.tflite"
sensor = "pump"

[rules.tripped]
when = "trip"
latch = true
interlock = true
set = { motor = false }
alert = "critical"
advice = "Free the impeller."
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("live")) as site:
        site.start_cloud()
        steps = np.arange(600)
        flow = Recording(("flow",), steps * SECOND // 4, 62 + np.sin(steps / 9)[None])
        train_forecast([flow], target="flow", horizon=20, window=4).save(site.folder / "outlook.tflite")
        site.start_gateway(settings='flush = "0s"')
        site.start_device("pump", PUMP)
        wait_for(lambda: site.value("pump", "outlook.value"), "a forecast")
        yield site


@pytest.fixture
def page(browser, site):
    with watched_page(browser, site.url) as page:
        page.goto(site.post("/api/sign-in-links")["url"] + "?next=/devices/pump")
        expect(page.locator("#connection")).to_have_text("Live")
        yield page


def drawn_times(page):
    times = page.locator('[data-channel="pump.current"] .plot').evaluate("plot => plot.data?.at(0)?.x ?? []")
    return sorted(filter(None, times))


def test_values_and_charts_change_live(page):
    for path in ("/", "/devices/pump"):
        page.goto(path)
        value = page.locator('[data-reading="pump/pump.current"] b')
        expect(value).not_to_have_text(value.inner_text())
    newest = wait_for(lambda: drawn_times(page), "a chart")[-1]
    wait_for(lambda: drawn_times(page)[-1] > newest, "a new point")
    expect(page.locator(".timeline")).to_contain_text("Simulated")
    expect(page.locator("#forecasts")).to_contain_text(re.compile(r"pump.flow.*Band: \d", re.S))


def test_switches_obey_interlocks_latches_and_timers(page, site):
    trip, motor = (page.locator(f'[data-output="{name}"]') for name in ("trip", "motor"))
    motor.get_by_role("button", name="On").click()
    expect(motor).to_contain_text(re.compile("Set by hand.*Done", re.S))
    expect(motor.get_by_role("button", pressed=True)).to_have_text("On")
    motor.get_by_role("button", name="Hand back to rules").click()
    expect(motor).to_contain_text("At its safe level")

    page.get_by_label("How long").select_option("900")
    trip.get_by_role("button", name="On").click()
    expect(trip).to_contain_text("ends in 15 min")
    expect(page.locator("#attention")).to_contain_text("Free the impeller.")
    expect(motor).to_contain_text("Held by the interlock tripped")
    motor.get_by_role("button", name="On").click()
    expect(motor).to_contain_text("Refused the interlock tripped holds motor")
    assert site.value("pump", "motor") == 0

    trip.get_by_role("button", name="Off").click()
    expect(trip.get_by_role("button", pressed=True)).to_have_text("Off")
    page.get_by_role("button", name="Reset").click()
    expect(page.locator("[data-latch]")).to_have_count(0)
    expect(page.locator("#attention")).to_be_hidden()
    expect(page.locator("#earlier")).to_contain_text("tripped")


def test_page_says_that_it_lost_the_cloud_and_catches_up(page, site):
    page.expected_errors = ["net::ERR_"]
    page.get_by_role("button", name="1m", exact=True).click()
    before = wait_for(lambda: drawn_times(page), "a chart")[-1]
    site.cloud.kill()
    expect(page.locator("#connection")).to_contain_text("Connection lost")
    site.cloud.start()
    site.wait_for_cloud()
    expect(page.locator("#connection")).to_have_text("Live")
    restarted = page.evaluate("Date.now()")

    def missed():
        stored = site.get(
            "/api/devices/pump/series", channel="pump.current", **{"from": f"{before / 1000:.3f}"}
        )
        drawn = [time for time in drawn_times(page) if time >= before]
        return stored["gaps"] or not drawn or drawn[-1] < restarted or np.diff(drawn).max() > 1500

    wait_for(lambda: not missed(), "the readings of the outage")
