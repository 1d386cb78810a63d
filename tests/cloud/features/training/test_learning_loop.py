"""From stored readings to a model in charge, by the browser alone. Cloud, gateway and agent are real."""

import time

import numpy as np
import pytest
from playwright.sync_api import expect

from sixc_core.data.durations import MILLISECOND
from sixc_device.drivers.simulated import Pump
from sixc_models.training import Recording, train_anomaly

from support.browser import press, watched_page
from support.site import Site
from support.waiting import wait_for

PERIOD_NS = 105 * MILLISECOND
PUMP = """
flush = "100ms"

[sensors.pump]
driver = "simulated_pump"
every = "105ms"
moved_pin = 23

[outputs.move_sensor]
pin = 23
"""
TRAINING_MS = 150_000
"""It yields the processor to everything else."""


@pytest.fixture
def past():
    """The very readings that the pump will give, so that a model of them never alarms by chance."""
    pump, names = Pump(seed=0), tuple(name for name, _ in Pump.CHANNELS)
    values = np.array([pump.step(0.105, faulty=False) for _ in range(2500)]).T
    return Recording(names, time.time_ns() + np.arange(-2500, 0) * PERIOD_NS, values)


@pytest.fixture
def site(tmp_path, past):
    with Site(tmp_path) as site:
        site.start_cloud()
        site.start_gateway(settings='flush = "0s"')
        channels = [
            {"name": f"pump.{name}", "unit": unit, "period_ns": PERIOD_NS} for name, unit in Pump.CHANNELS
        ]
        readings = {"channels": channels, "time_ns": past.times.tolist(), "values": past.values.tolist()}
        site.post("/api/devices/pump/import", readings)
        site.start_device("pump", PUMP)
        wait_for(lambda: site.value("pump", "move_sensor") == 0, "the pump")
        yield site


def in_charge(site):
    return site.device("pump")["models"].get("health")


def trained_model(page, site):
    expect(page.locator("[data-trained]")).to_have_text("Done", timeout=TRAINING_MS)
    return site.get("/api/models")[0]["id"]


def learn_from_the_charts(page, site):
    press(page, "Label or learn")
    press(page, "Learn what normal looks like")
    model = trained_model(page, site)
    expect(page.frame_locator("#report iframe").locator(".verdict")).to_contain_text("On healthy data")
    expect(page.locator("[data-outcome]")).to_have_text("Done", timeout=TRAINING_MS)
    assert in_charge(site) == model
    page.get_by_role("link", name="charts of pump").click()
    expect(page.locator('[data-channel="health.score"]')).to_be_visible()
    return model


def deploy_a_model_of_another_machine(page, past):
    stranger = Recording(("torque", *past.names[1:]), past.times, past.values)[:400]
    file = {"name": "a.tflite", "mimeType": "", "buffer": train_anomaly([stranger]).content}
    page.goto("/models")
    press(page.locator(".page-head"), "Upload")
    page.get_by_label("File").set_input_files(file)
    press(page.locator("dialog"), "Upload")
    press(page, "Deploy")
    press(page, "Start the roll-out")
    expect(page.locator("[data-outcome]")).to_have_text("Failed")
    expect(page.locator(".notice")).to_contain_text("torque")
    page.get_by_role("link", name="pump", exact=True).click()
    expect(page.locator('dt:text-is("Refused") + dd')).to_contain_text("torque")


def learn_again_after_drift(page, site):
    page.goto("/devices/pump")
    expect(page.locator("#attention")).to_contain_text("health_alert", timeout=TRAINING_MS)
    expect(page.locator("#drift")).to_contain_text("Drift: pump.vibration is 0.", timeout=TRAINING_MS)
    page.goto("/")
    page.get_by_role("link", name="pump Drift").click()
    expect(page.locator(".inputs tr").filter(has_text="Moved by +")).to_contain_text(["pump.vibration"])
    questions = []
    page.once("dialog", lambda dialog: (questions.append(dialog.message), dialog.accept()))
    press(page, "Learn normal again")
    assert questions[0].startswith("Has pump been checked, and is it well?")
    model = trained_model(page, site)
    expect(page.locator('[data-device="pump"]')).to_contain_text("The old model: 60 alarms")
    wait_for(lambda: in_charge(site) == model, "the new model")
    page.goto("/devices/pump/models")
    expect(page.locator("[data-in-charge]")).to_contain_text(model)
    expect(page.locator("[data-drift]")).to_have_count(0)


@pytest.mark.timeout(600)
def test_pump_learns_normal_refuses_a_stranger_drifts_learns_again_and_rolls_back(browser, site, past):
    with watched_page(browser, site.url) as page:
        page.goto(site.post("/api/sign-in-links")["url"] + "?next=/devices/pump")
        first = learn_from_the_charts(page, site)
        press(page.locator('[data-output="move_sensor"]'), "On")
        wait_for(lambda: site.value("pump", "move_sensor") == 1, "the move")

        deploy_a_model_of_another_machine(page, past)
        assert in_charge(site) == first

        learn_again_after_drift(page, site)
        press(page, "Roll back")
        expect(page.locator("[data-in-charge]")).to_contain_text(first)
        assert in_charge(site) == first
