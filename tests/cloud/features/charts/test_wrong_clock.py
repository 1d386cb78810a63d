"""An open page while readings come with wrong times."""

from playwright.sync_api import expect

from sixc_core.data.durations import DAY, SECOND

from support.dashboard import AIR, NOON


def test_reading_from_the_future_claims_no_age_and_gives_way_to_the_next(browser, dashboard):
    dashboard.now = NOON + 365 * DAY
    dashboard.store("cellar", AIR, [dashboard.now], [12])
    dashboard.now = NOON
    with dashboard.page(browser) as page:
        page.goto("/devices/cellar")
        reading = page.locator('.reading[data-reading="cellar/air.temperature"]').first
        expect(reading).to_contain_text("time unknown")
        expect(page.locator("#connection")).to_have_text("Live")
        for time, value in [(NOON + 365 * DAY, 13), (NOON + SECOND, 25)]:
            dashboard.store("cellar", AIR, [time], [value])
            expect(reading.locator("b")).to_have_text(str(value))
        expect(reading).not_to_contain_text("time unknown")
