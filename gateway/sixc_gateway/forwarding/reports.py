"""The site's report to the cloud. It costs bytes itself, so it goes seldom unless it has news."""

from collections.abc import Callable

from sixc_core.data.durations import SECOND
from sixc_core.protocol.wire import SiteReport, SourceReport
from sixc_core.runtime.throttle import Throttle
from sixc_gateway.forwarding.metering import DataBudget

_EVERY_NS = 600 * SECOND
_UNMETERED_EVERY_NS = 5 * SECOND


class Reports:
    def __init__(self, budget: DataBudget, ticks: Callable[[], int]) -> None:
        self.sources: dict[str, Callable[[], SourceReport]] = {}
        self._budget = budget
        self._ticks = ticks
        self._hurries = Throttle(burst=5, every_s=300, now=lambda: ticks() / SECOND)
        self._due = self._next_check = 0
        self._told = self._gist()

    def current(self, days: int = 31) -> SiteReport:
        budget, sources = self._budget, {name: report() for name, report in self.sources.items()}
        return SiteReport(tuple(budget.days[-days:]), budget.budget_bytes, budget.holding, sources)

    def has_news(self, now: int) -> bool:
        if now < self._next_check:
            return False
        self._next_check = now + SECOND
        if now >= self._due and not self._budget.saves_bytes:
            return True
        state, rejected = self._gist()
        # Only rejections can go on without end.
        if state == self._told[0] and (rejected == self._told[1] or not self._hurries.allows()):
            return False
        self._told = state, rejected
        self._due = 0
        return True

    def take(self, *, first: bool) -> SiteReport | None:
        """The first of a connection has the days that the cloud may have missed."""
        if not first and self._ticks() < self._due:
            return None
        every_ns = _EVERY_NS if self._budget.saves_bytes else _UNMETERED_EVERY_NS
        self._due, self._told = self._ticks() + every_ns, self._gist()
        return self.current(days=7 if first else 2)

    def _gist(self) -> tuple[object, int]:
        report = self.current(days=1)
        devices = sum(each.devices for each in report.sources.values())
        return (report.holding, devices), sum(each.rejected for each in report.sources.values())
