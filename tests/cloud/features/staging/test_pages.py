"""Following and steering a change in the browser."""

import pytest
from playwright.sync_api import expect

from support.browser import MARKUP, PHONE, fits_the_window, press, watched_page
from support.cloud_app import CloudApp
from support.dashboard import served
from support.staging import NEW, StagedFleet

PAGES = {"model": "/models/rollouts/1", "upgrade": "/settings/upgrades", "config": "/tags/all"}


@pytest.fixture
def fleet(tmp_path):
    with CloudApp(tmp_path) as cloud_app, served(cloud_app) as url:
        fleet = StagedFleet(cloud_app, "a", "b", "c")
        fleet.url = url
        yield fleet


@pytest.fixture
def page(browser, fleet):
    with watched_page(browser, fleet.url, fleet.cloud_app.cloud.admin_token, viewport=PHONE) as page:
        page.on("dialog", lambda dialog: dialog.accept())
        yield page


@pytest.mark.parametrize("kind", PAGES)
def test_a_silent_canary_shows_and_the_change_is_resumed_and_halted(page, fleet, kind):
    fleet.start(kind)
    fleet.play(1)
    fleet.devices["a"].online = False
    fleet.play(4, each_s=200)
    page.goto("/alerts/1")
    expect(
        page.locator(f"dd a[href='{'/devices/a/models' if kind == 'model' else PAGES[kind]}']")
    ).to_be_visible()
    page.goto(PAGES[kind])
    expect(page.locator(".notice")).to_contain_text("The canary a has gone offline")
    assert fits_the_window(page)
    press(page, "Resume")
    expect(page.locator("[data-outcome]")).to_have_text("Running")
    press(page, "Halt")
    expect(page.locator("[data-outcome]")).to_have_text("Halted")


def test_a_push_shows_its_stages_live_and_rolls_back(page, fleet):
    page.goto("/tags/all")
    page.get_by_label("The tag's layer").fill(f"{NEW}# {MARKUP}")
    page.get_by_label("Try it on one device for").select_option("600")
    press(page, "Save and apply")
    stages = page.locator(".route p")
    expect(stages).to_have_text(["0 of 1 passed", "Not yet"])
    fleet.play(3)
    expect(page.locator("[data-device=a]")).to_contain_text("It is on trial for 10 min")
    fleet.play(each_s=100)
    expect(stages).to_have_text(["1 passed", "2 passed"])
    press(page, "Roll back")
    expect(page.get_by_label("The tag's layer")).to_have_value("")
    fleet.play(1)
    assert fleet.texts() == [""] * 3
