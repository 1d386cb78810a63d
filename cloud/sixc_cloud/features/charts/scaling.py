"""Sums and squares of huge values overflow. A power of two shrinks them, and changes no digit."""

import math

import numpy as np

from sixc_core.data.batch import Values


def scale_of(values: Values) -> float:
    """Divide by it, calculate, and multiply the result by it. It is 1 for values of ordinary size."""
    largest = float(np.abs(values).max(initial=0))
    return 2.0 ** (math.frexp(largest)[1] - 1) if largest > 1e50 else 1.0
