"""Deleting with a running cloud: in the browser, and on the command line."""

import pytest
from playwright.sync_api import expect

from support.browser import MARKUP, PHONE, fits_the_window, press, watched_page
from support.site import Site

START_NS = 1_782_900_000 * 10**9
"""1 July 2026, 12:00 in Berlin."""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("deleting")) as site:
        site.start_cloud()
        yield site


def record(site, device, *lines):
    channels = [{"name": name, "period_ns": 60 * 10**9} for name in ("level", MARKUP)]
    times = [START_NS + minute * 60 * 10**9 for minute in range(10)]
    body = {"channels": channels, "time_ns": times, "values": lines or [list(range(10))] * 2}
    site.post(f"/api/devices/{device}/import", body)


def test_a_range_and_then_the_device_are_deleted_in_the_browser(browser, site):
    record(site, "tank")
    with watched_page(browser, site.url, site.token, viewport=PHONE) as page:
        page.goto("/devices/tank/settings")
        page.get_by_label("Channel").select_option(MARKUP)
        page.get_by_label("From").first.fill("2026-07-01T12:06")
        press(page, "Delete readings…")
        expect(page.get_by_role("dialog")).to_contain_text(
            f"4 readings of {MARKUP} on tank, 1 Jul 2026, 12:06"
        )
        assert fits_the_window(page)
        press(page, "Cancel")
        assert site.value("tank", MARKUP) == 9

        press(page, "Delete readings…")
        press(page, "Delete for good")
        expect(page.get_by_text("Deleted 4 readings")).to_be_visible()
        expect(page.get_by_role("dialog")).to_be_hidden()
        assert (site.value("tank", MARKUP), site.value("tank", "level")) == (5, 9)

        page.reload()
        page.expected_errors = ["404"]  # the page may refresh itself once more before it leaves
        press(page, "Delete tank…")
        expect(page.get_by_role("dialog")).to_contain_text("device tank with its 16 readings")
        press(page, "Delete for good")
        page.wait_for_url(f"{site.url}/")
    assert site.api.get("/api/devices/tank").status_code == 404


def test_the_command_asks_first_and_says_what_went(site):
    record(site, "silo")
    for answer in ("", "n\n"):
        refused = site.sixc("delete", "silo", input=answer, check=False)
        assert (refused.returncode, "20 readings" in refused.stderr, "--yes" in refused.stderr) == (
            1,
            True,
            True,
        )
    assert site.sixc("delete", "silo", "--from", "", "--yes", check=False).returncode == 1
    assert (
        "Deleted 10 readings of level"
        in site.sixc("delete", "silo", "--channel", "level", input="y\n").stdout
    )
    assert list(site.device("silo")["channels"]) == [MARKUP]
    assert "nothing was deleted" in site.sixc("delete", "silo", "--from", "now", "--yes").stdout
    assert "Deleted device silo with its 10 readings" in site.sixc("delete", "silo", "--yes").stdout
    assert "deleted 10 readings of level on silo" in site.sixc("audit").stdout


def test_a_chart_draws_the_largest_values(browser, site):
    record(site, "broken", [1.7e308, -1.7e308] * 5, [1.79e308] * 10)
    with watched_page(browser, site.url, site.token) as page:
        page.goto("/devices/broken")
        expect(page.locator(".js-plotly-plot").first).to_contain_text("1e308")
