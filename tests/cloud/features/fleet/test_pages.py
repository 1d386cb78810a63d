"""Signing in, accounts, adding machines and editing config, in a browser with a real session."""

import re

import pytest
from playwright.sync_api import expect

from support.browser import MARKUP, PHONE, fits_the_window, watched_page
from support.cloud_app import PASSWORD
from support.site import Site
from support.waiting import wait_for

LOCAL = '[sensors.pump]\ndriver = "simulated_pump"\nevery = "1s"\n'


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("pages")) as site:
        site.start_cloud()
        site.start_gateway()
        site.start_device("pump", LOCAL)
        wait_for(lambda: site.device("pump")["online"], "the device")
        yield site


@pytest.fixture
def page(browser, site):
    with watched_page(browser, site.url) as page:
        page.on("dialog", lambda question: question.accept())
        page.goto(site.post("/api/sign-in-links")["url"] + "?next=/settings/account")
        yield page


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_newcomer_signs_in_with_the_admin_token_and_makes_an_account(browser, site):
    for user in site.get("/api/users"):
        site.api.delete(f"/api/users/{user['name']}")
    with watched_page(browser, site.url) as page:
        page.expected_errors = ["403", "401"]
        page.goto("/")
        page.get_by_label("Admin token").fill(site.token)
        press(page, "Sign in")
        page.get_by_label("Name").fill("ann")
        page.get_by_label("Password").fill(PASSWORD)
        press(page, "Make account")
        page.wait_for_url(f"{site.url}/")
        page.get_by_label("Account", exact=True).click()
        expect(page.get_by_text("ann, admin")).to_be_visible()
        press(page, "Sign out")
        page.wait_for_url("**/login")
        page.goto("/settings/audit")
        page.get_by_label("Name").fill("ann")
        page.get_by_label("Password").fill("wrong")
        press(page, "Sign in")
        expect(page.get_by_role("alert")).to_have_text("The name or the password is wrong.")
        page.get_by_label("Password").fill(PASSWORD)
        press(page, "Sign in")
        expect(page.get_by_role("row", name="admin token added user ann")).to_be_visible()


def test_admin_adds_changes_and_removes_a_user(page):
    page.goto("/settings/users")
    press(page, "Add user")
    dialog, row = page.get_by_role("dialog"), page.get_by_role("row", name="bob+1@example.org")
    dialog.get_by_label("Name").fill("bob+1@example.org")
    dialog.get_by_label("Password").fill(PASSWORD)
    press(page, "Add")
    press(row, "Edit")
    dialog.get_by_role("combobox").select_option("operator")
    press(dialog, "Save")
    expect(row.locator(".badge")).to_have_text("operator")
    press(row, "Remove")
    expect(row).to_have_count(0)


def test_token_is_shown_once_and_its_name_stays_text(page, site):
    page.goto("/settings/tokens")
    press(page, "New token")
    page.get_by_label("Name").fill(MARKUP)
    press(page, "Make token")
    row = page.get_by_role("row", name=MARKUP)
    expect(row).to_be_visible()
    bearer = {"Authorization": f"Bearer {page.locator('#issued pre').inner_text()}"}
    assert site.api.get("/api/me", headers=bearer).json() == {"name": MARKUP, "role": "viewer"}
    press(row, "Revoke")
    expect(page.locator("#issued")).to_be_hidden()
    assert site.api.get("/api/me", headers=bearer).status_code == 401
    page.goto("/settings/audit")
    expect(page.get_by_role("row", name=f"revoked token {MARKUP}")).to_be_visible()


def test_added_device_is_seen_to_arrive_and_can_be_renamed_and_revoked(page, site):
    page.goto("/add")
    page.get_by_label("Name").fill("cooler")
    page.get_by_label("Tags").fill("cold north")
    press(page, "Show the commands")
    expect(page.get_by_text("Waiting for it to connect")).to_be_visible()
    token = re.search(r"sixc1-\S+", page.locator("[data-field=commands]").inner_text())[0]
    agent = site.launch("cooler", "device", "run", site.folder / "pump.toml", "--join", token)
    page.get_by_role("link", name="Add its sensors").click()
    page.get_by_label("Pages of this device").get_by_role("link", name="Settings").click()
    # A refresh that is under way may ask for the old name just after it has gone.
    page.expected_errors = [f"404 (Not Found) at {site.url}/devices/cooler/settings"]
    page.get_by_role("textbox", name="Name").fill("freezer")
    press(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_have_text("freezer")
    assert site.device("freezer")["tags"] == ["cold", "north"]
    press(page, "Revoke freezer")
    agent.wait_for_log("does not accept this identity")
    press(page, "Make a join token")
    expect(page.locator("[data-field=commands]")).to_contain_text("sixc device install")
    agent.kill()


def test_editor_shows_the_clouds_check_the_devices_verdict_and_the_history(page, site):
    page.expected_errors = ["400"]
    page.goto("/devices/pump/config")
    editor, verdict = page.get_by_role("textbox"), page.locator("#verdict")

    def save(toml, version=None):
        editor.fill(toml)
        press(page, "Save and apply")
        if version:
            expect(page.locator(f"#version-{version}")).to_be_visible()

    expect(page.get_by_role("row", name="sensors.pump.every")).to_contain_text("local file")
    save("[sensors.pump")
    expect(page.get_by_role("alert")).to_contain_text("not valid TOML")
    good = f'\n# </textarea>{MARKUP}\n[sensors.pump]\nevery = "2s"\n'
    save(good, 1)
    expect(editor).to_have_value(good)
    expect(page.get_by_role("row", name="sensors.pump.every")).to_contain_text("device layer")
    save('[sensors.pump]\nevry = "2s"\n', 2)
    expect(verdict).to_contain_text("did you mean 'every'?")
    expect(page.locator("#version-2 ins")).to_have_text('+evry = "2s"')
    press(page, "Restore version 1")
    expect(verdict).to_contain_text("Running")
    expect(editor).to_have_value(good)


def test_tags_layer_reaches_its_devices(page, site):
    site.api.patch("/api/devices/pump", json={"tags": ["pumps"]})
    site.api.put("/api/devices/pump/config", json={"toml": ""})
    page.goto("/settings/tags")
    page.get_by_role("link", name="pumps").click()
    page.get_by_role("textbox").fill("[outputs.lamp]\npin = 5")
    page.get_by_label("Try it on one device for").select_option("0")
    press(page, "Save and apply")
    wait_for(lambda: "lamp" in site.device("pump")["outputs"], "the output")
    expect(page.locator("#verdict")).to_contain_text("Running")


def test_pages_fit_a_phone(page):
    page.set_viewport_size(PHONE)
    settings = [f"/settings/{name}" for name in ("account", "users", "tokens", "audit", "tags")]
    machines = ["/add", "/gateways/plant", "/devices/pump/config", "/devices/pump/settings"]
    for path in "/login", "/welcome", *settings, *machines:
        assert page.goto(path).ok
        assert fits_the_window(page), path
