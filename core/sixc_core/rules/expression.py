"""Expressions such as `air.temperature > 8 and not door`, compiled to closures. Nothing is ever `eval`ed.

Every value is a float, and NaN means unknown. Unknown spreads through arithmetic and comparisons, but
`false and unknown` is false and `true or unknown` is true.
"""

import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import nan
from typing import NamedTuple

from sixc_core.data.names import suggest
from sixc_core.errors import ConfigError

MAX_TOKENS = 256
MAX_NESTING = 32

Evaluate = Callable[[Mapping[str, float]], float]
Labels = Callable[[str], Sequence[str]]
"""Gives a channel's labels, and raises `ConfigError` if there is no such channel."""

_TOKEN = re.compile(
    r"""\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    |(?P<name>[A-Za-z_][A-Za-z0-9_]*(?:\.[A-Za-z0-9_]+)*)
    |(?P<label>'[^']*'|"[^"]*")
    |(?P<sign><=|>=|==|!=|&&|\|\||\S))""",
    re.VERBOSE,
)
_COMPARISONS = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_FUNCTIONS: dict[str, tuple[Callable[..., float], int]] = {
    "abs": (abs, 1), "sqrt": (math.sqrt, 1), "log": (math.log, 1), "exp": (math.exp, 1),
    "pow": (math.pow, 2), "min": (min, 2), "max": (max, 2),
}  # fmt: skip
_CONSTANTS = {"true": 1.0, "false": 0.0}
_HABITS = {"=": "==", "&&": "and", "&": "and", "||": "or", "|": "or", "!": "not", "^": "pow(a, b)"}


@dataclass(frozen=True)
class Expression:
    evaluate: Evaluate
    channels: frozenset[str]


class _Token(NamedTuple):
    kind: str
    text: str


def parse(text: str, labels: Labels = lambda _channel: ()) -> Expression:
    return Parser(text, labels).parse()


def both(left: float, right: float) -> float:
    return 0.0 if left == 0 or right == 0 else nan if left != left or right != right else 1.0


def negate(value: float) -> float:
    return nan if value != value else float(value == 0)


def _either(left: float, right: float) -> float:
    return negate(both(negate(left), negate(right)))


class Parser:
    """Recursive descent: one method per level of precedence, loosest first."""

    def __init__(self, text: str, labels: Labels) -> None:
        self._tokens = [_Token(m.lastgroup or "", m.group().strip()) for m in _TOKEN.finditer(text.strip())]
        if len(self._tokens) > MAX_TOKENS:
            raise ConfigError(f"an expression may have at most {MAX_TOKENS} names, numbers and signs")
        self._tokens = [_Token("end", ""), *reversed(self._tokens)]
        self._labels = labels
        self._channels: list[str] = []
        self._depth = 0

    def parse(self) -> Expression:
        evaluate = self._disjunction()
        if self._tokens[-1].kind != "end":
            raise self._unexpected("`and`, `or` or a comparison")
        return Expression(evaluate, frozenset(self._channels))

    def logic(self, combine: Callable[[float, float], float], left: Evaluate, right: Evaluate) -> Evaluate:
        return lambda values: combine(left(values), right(values))

    def compare(self, holds: Callable[[float, float], bool], left: Evaluate, right: Evaluate) -> Evaluate:
        def evaluate(values: Mapping[str, float]) -> float:
            a, b = left(values), right(values)
            return nan if a != a or b != b else float(holds(a, b))

        return evaluate

    def apply(self, function: Callable[..., float], *operands: Evaluate) -> Evaluate:
        def evaluate(values: Mapping[str, float]) -> float:
            arguments = [operand(values) for operand in operands]
            try:
                return nan if any(map(math.isnan, arguments)) else function(*arguments)
            except (ArithmeticError, ValueError):  # 1 / 0, sqrt(-1)
                return nan

        return evaluate

    def _disjunction(self) -> Evaluate:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise ConfigError(f"an expression may be nested at most {MAX_NESTING} deep")
        left = self._conjunction()
        while self._accept("or"):
            left = self.logic(_either, left, self._conjunction())
        self._depth -= 1
        return left

    def _conjunction(self) -> Evaluate:
        left = self._negation()
        while self._accept("and"):
            left = self.logic(both, left, self._negation())
        return left

    def _negation(self) -> Evaluate:
        return self.apply(negate, self._negation()) if self._accept("not") else self._comparison()

    def _comparison(self) -> Evaluate:
        """`2 < x < 8` means `2 < x and x < 8`."""
        left, chain = self._sum(), None
        while sign := self._accept(*_COMPARISONS):
            right = (
                self._label() if sign in ("==", "!=") and self._tokens[-1].kind == "label" else self._sum()
            )
            link = self.compare(_COMPARISONS[sign], left, right)
            left, chain = right, self.logic(both, chain, link) if chain else link
        return chain or left

    def _sum(self) -> Evaluate:
        left = self._product()
        while sign := self._accept("+", "-"):
            left = self.apply(_ARITHMETIC[sign], left, self._product())
        return left

    def _product(self) -> Evaluate:
        left = self._operand()
        while sign := self._accept("*", "/"):
            left = self.apply(_ARITHMETIC[sign], left, self._operand())
        return left

    def _operand(self) -> Evaluate:
        if self._accept("-"):
            return self.apply(operator.neg, self._operand())
        if self._accept("("):
            inner = self._disjunction()
            self._expect(")")
            return inner
        kind, text = self._tokens[-1]
        if kind not in ("number", "name") or text.lower() in ("and", "or", "not"):
            raise self._unexpected("a channel or a number")
        self._tokens.pop()
        if kind == "number" or text.lower() in _CONSTANTS:
            return _constant(float(text) if kind == "number" else _CONSTANTS[text.lower()])
        if self._accept("("):
            return self._call(text)
        self._labels(text)
        self._channels.append(text)
        return operator.itemgetter(text)

    def _call(self, name: str) -> Evaluate:
        if name not in _FUNCTIONS:
            raise ConfigError(f"unknown function {name!r}; {suggest(name, _FUNCTIONS)}")
        function, count = _FUNCTIONS[name]
        arguments = [self._disjunction()]
        while len(arguments) < count:
            self._expect(",")
            arguments.append(self._disjunction())
        self._expect(")")
        return self.apply(function, *arguments)

    def _label(self) -> Evaluate:
        label = self._tokens.pop().text[1:-1]
        labels = self._labels(self._channels[-1]) if self._channels else ()
        if label not in labels:
            raise ConfigError(f"{label!r} is not a label of the channel before it; {suggest(label, labels)}")
        return _constant(labels.index(label))

    def _accept(self, *words: str) -> str:
        return self._tokens.pop().text.lower() if self._tokens[-1].text.lower() in words else ""

    def _expect(self, sign: str) -> None:
        if not self._accept(sign):
            raise self._unexpected(f"`{sign}`")

    def _unexpected(self, wanted: str) -> ConfigError:
        found = self._tokens[-1].text
        if found in _HABITS:
            return ConfigError(f"write `{_HABITS[found]}` instead of `{found}`")
        return ConfigError(f"expected {wanted}, but found {f'`{found}`' if found else 'the end'}")


def _constant(number: float) -> Evaluate:
    return lambda _values: number
