"""The kinds of model that compete, each ending as a dense network."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sixc_models.runtime.head import Scaler
from sixc_models.runtime.metadata import Execution, Scaling
from sixc_models.runtime.network import Network
from sixc_models.runtime.windows import Matrix, Rows
from sixc_models.training.export import Dense, Layer, Range, rounded
from sixc_models.training.report import Table

_BATCH, _UPDATES = 128, 1200
_MOST_WEIGHTS = 40_000


@dataclass(frozen=True)
class Fitted:
    scaling: Scaling
    exact: Dense
    network: bytes

    def outputs(self, features: Matrix) -> tuple[Matrix, Matrix]:
        """From the float network, and from the int8 file."""
        scaled = Scaler(self.scaling)(features)
        return self.exact(scaled), Network(self.network, Execution(), bulk=True).run(scaled)


def candidate_table(entries: list[tuple[str, str, str, int]], chosen: int, measure: str) -> Table:
    """Each entry has a name, the measure in float and in int8, and the network's bytes."""
    rows = [
        [*cells, f"{size / 1000:.1f} kB", "chosen" * (n == chosen)]
        for n, (*cells, size) in enumerate(entries)
    ]
    note = f"{measure} on held-out stretches, simplest model first. The simplest wins a tie."
    return Table("Candidates, float against int8", ["Model", "Float", "Int8", "Network", ""], rows, note)


def standardising(centre: Matrix, spread: Matrix) -> Scaling:
    spread = np.where(spread > 1e-14 * np.abs(centre), spread, 1.0)
    return Scaling(rounded(centre, 4 + int(np.log10(1 + np.abs(centre / spread).max()))), rounded(spread, 4))


def fit_classifier(learner: str, features: Matrix, classes: Rows, seed: int) -> Fitted:
    """Every class must be there. Two classes get one output."""
    scaling = standardising(features.mean(axis=0), features.std(axis=0))
    scaled = Scaler(scaling)(features).clip(-8, 8)
    *hidden, last = CLASSIFIERS[learner](scaled, classes, seed)
    if len(last.bias) > 1:  # what all classes share only wastes the int8 range
        last = Layer(last.weights - last.weights.mean(axis=1, keepdims=True), last.bias - last.bias.mean())
    exact = Dense([*hidden, last])
    return Fitted(scaling, exact, exact.quantise([*exact.ranges(scaled)[:-1], _logit_range(exact(scaled))]))


def _logit_range(logits: Matrix) -> Range:
    """Only logits that compete need resolution: a clear winner may clip, and so may a clear loser. But two
    that clip together tie, so where the classes lie far apart, resolution is traded for reach."""
    if logits.shape[1] == 1:
        return -8.0, 8.0
    *_, second, best = np.sort(logits, axis=1).T
    low, high = float(best.min()) - 8, float(second.max()) + 8
    spare = max(
        0.0, min(40 * float(np.quantile(best - second, 0.01)), 1.5 * float(np.ptp(logits))) - (high - low)
    )
    return low - spare / 2, high + spare / 2


def _threshold(features: Matrix, classes: Rows, seed: int) -> list[Layer]:
    """For two classes. Where one sensor decides, the others can only add their drift."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.tree import DecisionTreeClassifier

    stump = DecisionTreeClassifier(max_depth=1, random_state=0).fit(features, classes).tree_
    column, level = max(0, stump.feature[0]), stump.threshold[0]
    weights = np.zeros((features.shape[1], 1))
    weights[column] = _layers(
        LogisticRegression(fit_intercept=False), features[:, [column]] - level, classes
    )[0].weights
    return [Layer(weights, -level * weights[column])]


def _discriminant(features: Matrix, classes: Rows, seed: int) -> list[Layer]:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    return _layers(LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.02), features, classes)


def _logistic(features: Matrix, classes: Rows, seed: int) -> list[Layer]:
    from sklearn.linear_model import LogisticRegression

    return _layers(LogisticRegression(C=min(1.0, 10 / features.shape[1]), max_iter=100), features, classes)


def _classifying_network(features: Matrix, classes: Rows, seed: int) -> list[Layer]:
    from sklearn.neural_network import MLPClassifier

    return _layers(MLPClassifier(**_network_settings(features, classes.max() + 1, seed)), features, classes)


def regressing_network(features: Matrix, targets: Matrix, seed: int) -> list[Layer]:
    from sklearn.neural_network import MLPRegressor

    return _layers(MLPRegressor(**_network_settings(features, targets.shape[1], seed)), features, targets)


def _network_settings(features: Matrix, outputs: int, seed: int) -> dict[str, Any]:
    """A fixed number of updates, so that the time does not grow with the data."""
    batch, width = (
        min(_BATCH, len(features)),
        int(np.clip(_MOST_WEIGHTS // (features.shape[1] + outputs), 8, 48)),
    )
    return {
        "hidden_layer_sizes": (width, 24) if outputs < 16 else (width,),
        "alpha": 0.02,
        "batch_size": batch,
        "learning_rate_init": 0.005,
        "max_iter": int(np.clip(_UPDATES * batch // len(features), 5, 300)),
        "random_state": seed % 2**32,
    }


def _layers(estimator: Any, features: Matrix, targets: Matrix | Rows) -> list[Layer]:
    with warnings.catch_warnings(action="ignore"):  # stopping before convergence is meant
        estimator.fit(features, targets)
    if hasattr(estimator, "coefs_"):
        return list(map(Layer, estimator.coefs_, estimator.intercepts_))
    return [Layer(estimator.coef_.T, estimator.intercept_)]


CLASSIFIERS: dict[str, Callable[[Matrix, Rows, int], list[Layer]]] = {
    "single threshold": _threshold,
    "linear discriminant": _discriminant,
    "logistic regression": _logistic,
    "small network": _classifying_network,
}
"""The simplest first. The first is only for two classes."""
