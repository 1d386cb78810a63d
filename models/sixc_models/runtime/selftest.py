"""Does this machine compute what the trainer's did? Fixed patterns go through features and network."""

import numpy as np

from sixc_core.errors import DataError
from sixc_models.runtime.features import Extractor
from sixc_models.runtime.metadata import Metadata, SelfTest
from sixc_models.runtime.network import Network
from sixc_models.runtime.windows import Matrix

_KEPT = 48
_TOLERANCE = 0.05
"""Of the outputs' range. Kernels round differently, and the differences add up through the layers."""


def pattern(size: int) -> Matrix:
    """A chirp between -1 and 1: the same on every NumPy, unlike a random generator's output."""
    return np.sin(np.arange(1, size + 1, dtype=np.float64) ** 1.5)


def pattern_rows(metadata: Metadata, count: int) -> Matrix:
    """A line per input, at the level and spread that it had in training."""
    rows = pattern(len(metadata.inputs) * count).reshape(-1, count)
    return rows * [[each.deviation] for each in metadata.inputs] + [[each.mean] for each in metadata.inputs]


def record(metadata: Metadata, network: Network) -> SelfTest:
    rows = pattern_rows(metadata, metadata.windowing.window)
    features = Extractor(metadata.features, metadata.inputs, metadata.windowing)(rows[None])
    outputs = network.run(2 * pattern(2 * network.input_size).reshape(2, -1))
    steps = [(tensor.highest - tensor.lowest) * tensor.scale for tensor in network.outputs if tensor.integer]
    tolerance = _TOLERANCE * max(min(max(steps, default=0), 4 * np.ptp(outputs)), np.abs(outputs).max(), 1e-3)
    return SelfTest(_sample(features), _sample(outputs), float(tolerance))


def check(metadata: Metadata, network: Network) -> None:
    if (expected := metadata.self_test) is None:
        return
    found = record(metadata, network)
    if not np.allclose(found.features, expected.features, rtol=1e-4, atol=1e-6):
        raise DataError("its self-test failed: this sixc computes other features than the one that made it")
    if (error := np.abs(np.subtract(found.outputs, expected.outputs)).max()) > expected.tolerance:
        raise DataError(
            f"its self-test failed: this interpreter's outputs are off by {error:.3g}, "
            f"and {expected.tolerance:.3g} is allowed"
        )


def _sample(values: Matrix) -> tuple[float, ...]:
    flat = values.ravel()
    return tuple(float(f"{value:.7g}") for value in flat[:: -(-len(flat) // _KEPT)])
