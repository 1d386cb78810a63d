"""The registry, roll-outs and schedules, with devices whose trials the test decides."""

import pytest
from playwright.sync_api import expect

from sixc_cloud.features.rollouts.records import ROLLOUTS
from sixc_cloud.features.staging.job import announce_change
from sixc_core.data.durations import SECOND
from sixc_models.runtime.container import read_metadata
from sixc_models.runtime.metadata import decode

from support.browser import MARKUP, PHONE, fits_the_window, press, watched_page
from support.cloud_app import CloudApp
from support.dashboard import served
from support.model_fleet import ModelFleet, digest_of, model_file


@pytest.fixture
def fleet(tmp_path):
    with CloudApp(tmp_path) as cloud_app, served(cloud_app) as url:
        fleet = ModelFleet(cloud_app)
        fleet.url = url
        for name in ("a", "b", "c"):
            fleet.add(name)
            cloud_app.call("PATCH", f"devices/{name}", {"tags": ["pumps"]})
        yield fleet


@pytest.fixture
def page(browser, fleet):
    with watched_page(browser, fleet.url, fleet.cloud_app.cloud.admin_token) as page:
        yield page


def play_until(fleet, states):
    for _ in range(12):
        if fleet.states(1) == states:
            return announce_change(fleet.cloud_app.cloud, ROLLOUTS)
        fleet.play(1)
    raise AssertionError(fleet.states(1))


def test_a_roll_out_shows_its_stages_live_and_rolls_back_in_one_click(page, fleet):
    page.goto(f"/models/{fleet.upload(1)}")
    press(page, "Deploy")
    page.locator("#deploy select").first.select_option("tag:pumps")
    press(page, "Start the roll-out")
    page.wait_for_url("**/models/rollouts/1")
    stages = page.locator(".route p")
    for states, told in (
        (["shadow"] * 3, ["0 of 3 passed", "Not yet", "Not yet"]),
        (["watched", "passed", "passed"], ["3 passed", "0 of 1 passed", "Not yet"]),
        (["active", "watched", "watched"], ["3 passed", "1 passed", "0 of 2 passed"]),
        (["active"] * 3, ["3 passed", "1 passed", "2 passed"]),
    ):
        play_until(fleet, states)
        expect(stages).to_have_text(told)
    press(page, "Roll back")
    expect(page.locator("[data-outcome]")).to_have_text("Rolled back")
    assert fleet.states(1) == ["rolled_back"] * 3


def test_the_gate_s_reason_comes_first(page, fleet):
    fleet.devices["c"].alarms_with.add(digest_of(1))
    fleet.deploy(1)
    fleet.play()
    page.goto("/models/rollouts/1")
    expect(page.locator(".notice")).to_contain_text("c: in shadow, it alarmed on")
    expect(page.locator(".route p")).to_have_text(["Failed on 1", "Not reached", "Not reached"])
    expect(page.locator("tbody th")).to_have_text(["c", "a", "b"])


def test_a_schedule_is_made_run_and_stopped(page, fleet):
    fleet.deploy(1)
    fleet.play()
    page.goto("/models/schedules")
    press(page, "Schedule")
    schedules = page.locator("#schedules")
    expect(schedules).to_contain_text("health for tag pumps")
    press(page, "Run now")
    expect(schedules).to_contain_text("Waiting")
    press(page, "Stop")
    expect(schedules).to_contain_text("No schedules")


def test_a_version_is_tried_on_stored_readings(page, fleet):
    page.expected_errors = ["400"]
    model, now = decode(read_metadata(model_file(1))), fleet.cloud_app.now
    period_ns = model.windowing.period_ns
    readings = {
        "channels": [{"name": f"my_{each.name}", "period_ns": period_ns} for each in model.inputs],
        "time_ns": [now - SECOND - n * period_ns for n in range(400, 0, -1)],
        "values": [[each.mean + 100 * each.deviation] * 400 for each in model.inputs],
    }
    fleet.cloud_app.call("POST", "devices/b/import", readings)
    page.goto(f"/models/{fleet.upload(1)}")
    press(page, "Draw")
    expect(page.locator("[data-summary]")).to_contain_text("no such channel")
    page.get_by_label("Device", exact=True).select_option("b")
    page.get_by_text("Name the channels").click()
    for each in model.inputs:
        page.locator(f'#backtest [data-key="{each.name}"]').fill(f"my_{each.name}")
    press(page, "Draw")
    expect(page.locator("[data-summary]")).to_contain_text("It would have alarmed 1 time")
    expect(page.locator(".prediction .scatterlayer path").first).to_be_attached()
    with page.expect_download() as download:
        press(page, "CSV")
    assert len(download.value.path().read_text().splitlines()) == 401


def test_on_a_phone_a_viewer_sees_every_page_and_can_change_nothing(browser, fleet):
    cloud_app = fleet.cloud_app
    author = cloud_app.client(cloud_app.call("POST", "tokens", {"name": MARKUP, "role": "admin"})["token"])
    model = author.post("/api/models?name=health", content=model_file(1, method=MARKUP)).json()["id"]
    author.post("/api/rollouts", json={"model": model, "name": "health", "tags": ["pumps"]})
    fleet.play()
    author.post("/api/trainings", json={"tags": ["pumps"]})
    author.post("/api/retrainings", json={"name": "health", "tag": "pumps"})
    signed = ("", f"/{model}", "/rollouts", "/rollouts/1", "/trainings", "/trainings/1")
    pages = {f"/models{path}": MARKUP for path in signed} | {
        "/models/schedules": "health",
        "/devices/a/models": model,
    }
    with watched_page(browser, fleet.url, cloud_app.token("viewer"), viewport=PHONE) as page:
        for path, text in pages.items():
            page.goto(path)
            expect(page.locator("main")).to_contain_text(text)
            expect(page.locator("main :is(img, [data-api], [data-opens])")).to_have_count(0)
            assert fits_the_window(page), path
