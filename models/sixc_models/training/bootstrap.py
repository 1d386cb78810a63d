"""Intervals for figures from time series. Neighbouring rows are alike, so whole blocks are resampled."""

import numpy as np

from sixc_core.data.batch import Values
from sixc_models.runtime.network import Matrix
from sixc_models.runtime.windows import Rows
from sixc_models.training.report import Figure, Style

_BLOCKS, _FEWEST_BLOCKS, _DRAWS = 30, 5, 1000


class Bootstrap:
    """Each sum comes as a line of resampled totals, led by the actual one."""

    def __init__(self, count: int, shortest_block: int = 1) -> None:
        self._count = min(count, int(np.clip(count // shortest_block, _FEWEST_BLOCKS, _BLOCKS)))
        self._blocks = np.arange(count) * self._count // count
        draws = np.random.default_rng(0).multinomial(self._count, [1 / self._count] * self._count, _DRAWS)
        self._weights = np.vstack([np.ones(self._count), draws])

    def total(self, values: np.ndarray) -> Values:
        return np.asarray(self._weights @ np.bincount(self._blocks, values, self._count))

    def mean(self, values: np.ndarray) -> Values:
        return self.total(values) / self.total(np.ones(len(values)))

    def counts(self, bins: Rows, size: int, among: np.ndarray | None = None) -> Matrix:
        """A histogram per draw."""
        cells = np.bincount(self._blocks * size + bins, among, self._count * size)
        return np.asarray(self._weights @ cells.reshape(self._count, size))


def ratio(part: Values, whole: Values) -> Values:
    return part / np.where(whole > 0, whole, np.nan)


def figure(
    key: str, label: str, draws: Values, style: Style = "share", baseline: float | None = None
) -> Figure:
    defined = draws[np.isfinite(draws)]
    interval = (
        (float(np.quantile(defined, 0.025)), float(np.quantile(defined, 0.975))) if len(defined) else None
    )
    return Figure(key, label, float(draws[0]), style, interval, None if baseline is None else float(baseline))


def clearly_positive(draws: Values) -> bool:
    return bool(np.nanquantile(draws, 0.025) > 0)


def simplest_of_the_best(losses: list[Values], shortest_block: int, slack: float) -> int:
    """The first candidate within a standard error of the best, or within `slack` of it."""
    bootstrap = Bootstrap(len(losses[0]), shortest_block)
    best = min(losses, key=np.mean)
    behind = [bootstrap.mean(each - best) for each in losses]
    return next(n for n, gap in enumerate(behind) if gap[0] <= max(gap.std(), slack))
