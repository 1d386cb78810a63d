"""The fleet, device, analysis, comparison and alert pages, on a store whose history is known."""

import csv
import re
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from sixc_core.data.durations import SECOND
from sixc_core.data.events import Notice
from sixc_core.data.instants import iso, parse_instant
from sixc_core.protocol.wire import Control, Queue

from support.browser import MARKUP, PHONE, fits_the_window
from support.cloud_app import URL
from support.dashboard import AIR, HOUR, NOON, OUTAGE, RECORDED, SPIKE_AT
from support.scripted_fleet import DOOR
from support.waiting import wait_for


@pytest.fixture
def page(browser, dashboard):
    with dashboard.page(browser) as page:
        yield page
        expect(page.locator("main img")).to_have_count(0)
    dashboard.report()


def lane(page, channel):
    return page.locator(f'[data-channel="{channel}"]')


def traces(page, channel):
    """What Plotly has drawn, as (x, y) lists."""
    expect(lane(page, channel).locator(".scatterlayer path").first).to_be_attached()
    return lane(page, channel).locator(".plot").evaluate("plot => plot.data.map(({x, y}) => [x, y])")


def shown_range(page):
    query = parse_qs(urlsplit(page.url).query)
    return [parse_instant(query[end][0], 0) for end in ("from", "to")]


def test_fleet_puts_trouble_first_and_filters_while_one_types(page):
    page.goto("/")
    names = page.locator(".tile h3")
    expect(names).to_have_text(["pump", "cellar", "freezer", "fridge", "archive"])
    expect(page.locator("#attention li")).to_contain_text([MARKUP])
    expect(page.locator('[data-device="freezer"] dl')).to_contain_text("-18°C")
    expect(page.locator('[data-device="archive"]')).to_contain_text("Recording")
    expect(page.locator('[data-device="pump"] .sparkline')).to_have_count(4)
    expect(page.locator(".tile").filter(has_text="Simulated").locator("h3")).to_have_text(["pump"])

    page.keyboard.press("/")
    page.keyboard.type("temperature fr")
    expect(names).to_have_text(["freezer", "fridge"])
    page.get_by_label("Tag").select_option("cold")
    expect(names).to_have_text(["fridge"])
    page.reload()
    expect(names).to_have_text(["fridge"])
    page.get_by_role("checkbox", name="Needs attention").check()
    expect(page.get_by_text("No device matches")).to_be_visible()


def test_six_cs_show_where_data_is_stuck(page, dashboard):
    dashboard.report(offline=["freezer"], queue_bytes=2_500_000, faults={"air": "no answer"})
    page.goto("/")
    states = ["4 faults", "1 of 4 offline", "2.5 MB waiting", "No reading lost", "anomalous", "1 open alert"]
    expect(page.locator("#stages p")).to_contain_text(states)


def test_alert_is_drawn_from_its_event_alone(page, dashboard):
    page.goto("/devices/freezer")
    expect(page.locator("#connection")).to_have_text("Live")
    page.route("**/devices/freezer", lambda _: None)  # no refresh gets an answer
    dashboard.fire(50, device="freezer", rule="thawing", advice=MARKUP)
    expect(page.locator("#attention li")).to_contain_text([f"freezer thawing {MARKUP}"])
    expect(page).to_have_title(re.compile("⚠"))
    dashboard.resolve(50, device="freezer", rule="thawing")
    expect(page.locator("#attention")).to_be_hidden()


def test_two_days_keep_their_spike_and_gap_and_zoom_to_single_readings(page):
    page.goto("/devices/fridge?last=2d")
    expect(lane(page, "air.temperature")).to_contain_text("3 to 19.5")
    (_, band), (times, means), *_ = traces(page, "air.temperature")
    assert max(filter(None, band)) == 19.5 > 3 * max(filter(None, means))
    assert not [time for time in times if time and OUTAGE[0] + HOUR / 4 < time * 1e6 < OUTAGE[1] - HOUR / 4]
    assert None in times[:-1]
    expect(lane(page, "air.temperature").locator(".gap")).to_have_count(1)
    expect(lane(page, "door").locator(".state")).to_have_text(["Off", "On", "Off"])
    expect(page.locator("[data-alerts] a")).to_have_attribute("href", "/alerts/1")

    for _ in range(2):
        box = lane(page, "air.temperature").locator(".marks").bounding_box()
        ends = [
            parse_instant(
                page.locator("[data-export]")
                .first.get_attribute("href")
                .split(f"{end}=")[1]
                .split("&")[0]
                .replace("%3A", ":"),
                0,
            )
            for end in ("from", "to")
        ]
        spike = box["x"] + box["width"] * (SPIKE_AT - ends[0]) / (ends[1] - ends[0])
        page.mouse.move(spike - 15, box["y"] + 20)
        page.mouse.down()
        page.mouse.move(spike + 15, box["y"] + 20, steps=3)
        page.mouse.up()
    expect(page.locator("[data-resolution]")).to_contain_text("Every reading is drawn")
    start, end = shown_range(page)
    assert start < SPIKE_AT < end < start + HOUR / 4
    expect(lane(page, "door").locator(".state")).to_have_text(["Off"])  # held from before the range

    page.reload()
    assert (SPIKE_AT / 1e6, 19.5) in zip(*traces(page, "air.temperature")[0], strict=True)
    page.go_back()
    page.go_back()
    expect(page).to_have_url(re.compile("last=2d$"))
    expect(lane(page, "door").locator(".state")).to_have_count(3)


def test_keyboard_moves_through_local_time_and_the_export_follows(page, dashboard):
    page.goto(
        dashboard.call("POST", "sign-in-links", {})["url"].removeprefix(URL)
    )  # a download goes by cookie
    page.goto(f"/devices/fridge?from={iso(NOON - 4 * HOUR)}&to={iso(NOON - 2 * HOUR)}")
    expect(page.locator(".tick")).to_contain_text(["08:30", "09:00", "09:30"])
    page.locator(".lanes").press("ArrowLeft")
    page.keyboard.press("+")
    assert shown_range(page) == [NOON - 9 * HOUR // 2, NOON - 7 * HOUR // 2]
    page.keyboard.press("Shift+ArrowLeft")
    expect(page.locator(".axis output")).to_have_text("1 Jul 2026, 08:29:24")
    expect(lane(page, "door").locator(".pointed")).to_have_text("Off")

    page.get_by_text("Export").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert (len(rows), list(rows[0])) == (361, ["time", "door", "air.temperature"])


def test_axis_stays_round_when_the_clocks_change(page):
    page.goto("/devices/fridge?from=2026-03-28T21:30:00Z&to=2026-03-29T03:30:00Z")
    expect(page.locator(".tick")).to_have_text(["23:00", "29 Mar", "01:00", "03:00", "04:00", "05:00"])
    expect(lane(page, "air.temperature")).to_contain_text("No readings in this range")


def test_old_recording_opens_on_its_data_and_its_names_stay_text(page):
    page.goto("/devices/archive")
    expect(page.locator("[data-range]")).to_have_text("9 Mar 2020")
    expect(page.locator("[data-lane] h3")).to_have_text(MARKUP)
    expect(page.locator("[data-extremes]")).to_have_text("0 to 299")
    page.get_by_role("link", name="Analysis").click()
    expect(page.locator("#statistics tbody th")).to_contain_text([MARKUP])
    expect(page.locator("main time").first).to_have_attribute("datetime", iso(RECORDED))


def test_devices_are_overlaid_and_estimated_times_marked(page):
    page.goto("/compare?device=fridge&last=all")
    page.get_by_label("Add a device").select_option("freezer")
    page.get_by_role("button", name="Show").click()
    expect(lane(page, "air.temperature").locator(".key")).to_have_text(["fridge", "freezer"])
    expect(lane(page, "air.temperature")).to_contain_text("-19 to 19.5")
    expect(lane(page, "air.temperature").locator(".estimated")).to_have_count(1)
    expect(page.locator(".legend").get_by_text("Estimated times")).to_be_visible()


def test_forecast_shows_its_band_and_the_time_to_a_limit(page):
    page.goto("/devices/fridge")
    assert [10, 3.5] in [values[1:] for _, values in traces(page, "air.temperature")]
    expect(page.locator("#forecasts")).to_contain_text("Reaches 8 °C in about 8 min")
    page.get_by_placeholder("A limit").fill("9.5")
    page.keyboard.press("Enter")
    expect(page.locator("#forecasts")).to_contain_text("May reach 9.5 °C within 10 min")


def test_vibration_has_a_spectrum_for_each_capture(page):
    page.goto("/devices/pump")
    card = page.locator("#waveform")
    expect(card).to_contain_text("strongest at 100 Hz")
    expect(card.locator(".scatterlayer .js-line")).to_have_count(2)
    while "strongest at 25 Hz" not in (summary := card.locator("[data-summary]").inner_text()):
        card.get_by_role("button", name="Earlier").click()
        expect(card.locator("[data-summary]")).not_to_have_text(summary)
    expect(lane(page, "health.score")).to_contain_text("Threshold 1")
    expect(lane(page, "mode.state").locator(".label")).to_have_text(["idle", MARKUP])


def test_alert_page_says_why_and_is_acknowledged(page, dashboard):
    page.goto("/alerts/3")
    expect(page.locator(".notice")).to_contain_text(MARKUP)
    expect(page.locator("#causes tbody tr")).to_have_text(
        [re.compile(r"motor.current A\s+4\.0.*\+0\.99", re.S)]
    )
    expect(page.locator("[data-lane] h3")).to_contain_text(["health.score", "motor.current", "mode.state"])
    expect(page.locator("#alike a")).to_have_attribute("href", "/alerts/2")
    expect(page.locator(".axis output")).to_have_text("1 Jul 2026, 11:58:02")
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator("#alert-facts")).to_contain_text("by admin token")
    assert dashboard.call("GET", "alerts/3")["state"] == "acknowledged"


def test_analysis_gives_statistics_completeness_and_correlations(page):
    page.goto("/devices/fridge/analysis")
    expect(page.locator("#statistics tr").filter(has_text="air.temperature")).to_contain_text("91.6 %")
    page.goto("/devices/pump/analysis")
    page.get_by_text("Channels").click()
    for name in ("health.score", "mode.state", "vib.x_rms"):
        page.get_by_role("checkbox", name=name).uncheck()
    page.get_by_role("button", name="Show").click()
    expect(page.locator("#correlations tbody td")).to_have_text(["·", "-1.00", "-1.00", "·"])
    expect(page.locator(".histograms figure")).to_have_count(2)


def test_health_names_each_problem(page, dashboard):
    dashboard.report(undervoltage=True, faults={"air": MARKUP}, queue=Queue(4_000_000, 7200))
    dashboard.event("fridge", Notice(NOON, "the outbox is nearly full"))
    page.goto("/devices/fridge/health")
    expect(page.locator(".notice")).to_contain_text([f"Fault in air. {MARKUP}", "Backlog", "Undervoltage"])
    expect(page.locator(".facts")).to_contain_text("4.0 MB, the oldest from 2 h ago")
    expect(page.get_by_text("the outbox is nearly full")).to_be_visible()


def test_command_waits_then_expires_and_a_viewer_cannot_give_one(browser, page, dashboard):
    dashboard.report(controls=(Control("fan", dimmable=True),))
    page.goto("/devices/freezer")
    page.get_by_role("button", name="50 %").click()
    expect(page.locator("[data-outcome]")).to_have_text("Pending")
    dashboard.wait(61)
    try:
        with dashboard.page(browser, dashboard.token("viewer")) as viewers:
            viewers.goto("/devices/freezer")
            expect(viewers.locator("[data-outcome]")).to_contain_text("Expired")
            expect(viewers.get_by_role("button", name="50 %")).to_be_disabled()
    finally:
        dashboard.now = NOON


def test_dead_sensor_shows_its_age_and_late_readings_do_not_move_the_latest(page, dashboard):
    page.goto("/devices/cellar")
    expect(page.locator(".reading.stale")).to_have_text("11°C3 h ago")
    expect(page.locator("#connection")).to_have_text("Live")
    dashboard.store("cellar", AIR, [NOON], [12])
    dashboard.store("cellar", AIR, [NOON - HOUR], [99])
    expect(page.locator("[data-extremes]")).to_have_text("11 to 99")
    expect(page.locator("[data-reading] b")).to_have_text("12")
    expect(page.locator(".reading.stale")).to_have_count(0)


def test_state_that_changed_before_the_stream_opened_is_shown(page, dashboard):
    dashboard.store("freezer", DOOR, [NOON - HOUR], [0])
    held = []
    page.route("**/api/live?*", lambda request: held.append(request))
    page.goto("/devices/freezer")
    expect(lane(page, "door").locator("[data-reading]")).to_have_text("Off")
    dashboard.store("freezer", DOOR, [NOON - SECOND], [1])
    wait_for(lambda: page.title() and held, "the stream's request")[0].continue_()
    expect(lane(page, "door").locator("[data-reading]")).to_have_text("On")


def test_pages_fit_a_phone_and_keep_the_chosen_theme(browser, dashboard):
    paths = [
        "/",
        "/devices/pump/analysis",
        "/devices/pump/health",
        "/compare",
        "/alerts/3",
        "/devices/archive",
    ]
    with dashboard.page(browser, viewport=PHONE, has_touch=True) as page:
        page.goto("/")
        page.get_by_label("Switch between light and dark").tap()
        for path in paths:
            page.goto(path)
            assert fits_the_window(page), path
            expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 22)")


def test_dashboard_can_be_installed(page):
    page.goto("/")
    session = page.context.new_cdp_session(page)
    assert session.send("Page.getAppManifest")["errors"] == []
    found = session.send("Page.getInstallabilityErrors")["installabilityErrors"]
    assert [each["errorId"] for each in found if each["errorId"] != "in-incognito"] == []


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("/devices/pumq", "did you mean &#39;pump&#39;"),
        ("/alerts/99", "no alert"),
        ("/nowhere", "nothing at"),
        ("/?page=x", "valid integer"),
    ],
)
def test_wrong_address_gets_a_page_that_says_why(dashboard, path, text):
    reply = dashboard.admin.get(path, headers={"Accept": "text/html"})
    assert reply.is_client_error
    assert text in reply.text
    assert "Back to the fleet" in reply.text


def test_static_files_are_compressed_and_cached_only_under_their_version(dashboard):
    address = re.search(r'name="plotly" content="(.*?)"', dashboard.admin.get("/devices/pump").text)[1]
    reply = dashboard.client().get(address)
    assert (reply.headers["Content-Encoding"], "immutable" in reply.headers["Cache-Control"]) == (
        "gzip",
        True,
    )
    assert dashboard.client().get("/static/old/page.js").headers["Cache-Control"] == "no-store"
    assert "plotly" not in dashboard.admin.get("/").text
