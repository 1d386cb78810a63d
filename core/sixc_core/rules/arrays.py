"""The same expressions over whole columns, with the same answers and no Python object per reading."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sixc_core.data.batch import Values
from sixc_core.rules.expression import Evaluate, Labels, Parser, both, negate

_TWINS: dict[Callable[..., float], Callable[..., Any]] = {
    math.sqrt: np.sqrt, math.log: np.log, math.exp: np.exp, math.pow: np.power,
    min: np.minimum, max: np.maximum, negate: np.logical_not,
}  # fmt: skip


def parse_for_arrays(
    text: str, labels: Labels
) -> tuple[Callable[[Mapping[str, Values]], Values], frozenset[str]]:
    """The function, and the channels that it reads. A result that is not finite is unknown."""
    expression = _ArrayParser(text, labels).parse()

    def evaluate(columns: Mapping[str, Any]) -> Values:
        with np.errstate(all="ignore"):
            return np.asarray(expression.evaluate(columns), np.float64)

    return evaluate, expression.channels


class _ArrayParser(Parser):
    def logic(self, combine: Callable[[float, float], float], left: Evaluate, right: Evaluate) -> Evaluate:
        decisive = combine is not both

        def evaluate(columns: Mapping[str, float]) -> Any:
            a, b = np.sign(np.abs(left(columns))), np.sign(np.abs(right(columns)))
            return np.where((a == decisive) | (b == decisive), decisive, a * b)

        return evaluate

    def compare(self, holds: Callable[[float, float], bool], left: Evaluate, right: Evaluate) -> Evaluate:
        return self.apply(holds, left, right)

    def apply(self, function: Callable[..., float], *operands: Evaluate) -> Evaluate:
        twin: Callable[..., Any] = _TWINS.get(function, function)

        def evaluate(columns: Mapping[str, float]) -> Any:
            arguments = [np.asarray(operand(columns), np.float64) for operand in operands]
            result = twin(*arguments)
            unknown = np.isinf(result)
            for argument in arguments:
                unknown = unknown | np.isnan(argument)
            return np.where(unknown, np.nan, result)

        return evaluate
