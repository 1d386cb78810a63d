"""Starting, following and cancelling an upgrade, in the browser and from the command line."""

from playwright.sync_api import expect

from support.browser import PHONE, chromium, fits_the_window, watched_page
from support.waiting import wait_for


def test_an_upgrade_is_started_followed_and_cancelled(site):
    gateway = site.start_gateway()
    site.enroll("device", "unjoined", gateway="plant")
    assert site.api.patch("/api/gateways/plant", json={"tags": ["north"]}).is_success
    with chromium() as browser, watched_page(browser, site.url, site.token, viewport=PHONE) as page:
        page.expected_errors = ["400"]
        page.goto("/settings/upgrades")
        page.get_by_role("button", name="Upgrade", exact=True).click()
        page.get_by_label("Tagged north").check()
        page.get_by_label("Version").fill("latest")
        page.get_by_role("button", name="Start").click()
        expect(page.get_by_role("dialog")).to_contain_text("is not a version")
        page.get_by_label("Version").fill("90.0")
        page.get_by_role("button", name="Start").click()
        expect(page.get_by_role("row", name="plant")).to_contain_text("only an installed service upgrades")
        assert fits_the_window(page)

        gateway.stop()
        wait_for(lambda: not site.get("/api/gateways")[0]["online"])
        untried = site.sixc("upgrade", "91.0", "--all", check=False)
        assert (untried.returncode, "it is offline" in untried.stdout) == (1, True)
        assert "has not had its trial" in untried.stderr
        expect(page.get_by_role("button", name="Cancel")).to_be_visible()
        site.post("/api/upgrades", {"version": "92.0", "gateways": ["plant"]})
        assert site.get("/api/upgrades/2")["machines"][0]["reason"] == "upgrade 3 took over"
        assert "92.0 for gateway plant: cancelled" in site.sixc("upgrade", "--cancel").stdout
        expect(page.get_by_role("button", name="Cancel")).to_have_count(0)

    refusals = {
        "name the machines": {},
        "did you mean 'north'": {"tags": ["nort"]},
        "has joined yet": {"devices": ["unjoined"]},
    }
    for message, chosen in refusals.items():
        assert message in site.api.post("/api/upgrades", json={"version": "90.0", **chosen}).json()["detail"]
    assert "is over" in site.api.post("/api/upgrades/3/cancel").json()["detail"]
