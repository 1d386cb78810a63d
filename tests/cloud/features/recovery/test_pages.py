"""Settings > Recovery, in a browser."""

from playwright.sync_api import expect

from support.browser import MARKUP, PHONE, fits_the_window, press, watched_page
from support.restorable import Restorable

LAYER = f'# {MARKUP}\n[rules.cutout]\nwhen = "air.temperature > 80"\nalert = "critical"\n'


def test_admin_confirms_access_and_keeps_a_newer_config(browser, tmp_path):
    with Restorable(tmp_path) as fleet:
        fleet.add_gateway("plant")
        fleet.add_device("pump")
        fleet.add_user("anna", "operator")
        token, backup = fleet.token("viewer", name=MARKUP), fleet.backup()
        fleet.call("PATCH", "devices/pump", {"tags": ["pumps"]})
        fleet.call("PUT", "tags/pumps/config", {"toml": LAYER, "trial_s": 0})
        fleet.measure("pump", 1, 2, 3)
        fleet.settle()
        fleet.restore(backup)
        fleet.reconnect()
        with watched_page(browser, f"http://127.0.0.1:{fleet.port}", fleet.cloud.admin_token) as page:
            page.on("dialog", lambda dialog: dialog.accept())
            page.goto("/settings/recovery")
            expect(page.locator("#suspended")).to_contain_text(MARKUP)
            expect(page.locator("[data-difference] pre")).to_have_text(LAYER)
            expect(page.locator("#losses tbody")).to_contain_text("3")
            page.set_viewport_size(PHONE)
            assert fits_the_window(page)
            press(page, "Confirm all")
            expect(page.locator("#suspended")).to_have_count(0)
            press(page, "Keep")
            expect(page.locator("[data-difference]")).to_have_count(0)
        assert fleet.client(token).get("/api/me").is_success
        assert fleet.call("GET", "tags/pumps/config")["toml"] == LAYER
