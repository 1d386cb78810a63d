import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sixc_core.errors import ConfigError
from sixc_core.rules.expression import parse

VALUES = {"air.temperature": 9.0, "door": 0.0, "gone": math.nan, "pump.2nd_stage": 1.0, "pump.if": 3.0}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("air.temperature > 8 and not door", 1),
        ("air.temperature > 8 AND NOT door", 1),
        ("not air.temperature > 8", 0),
        ("door or door and pump.2nd_stage", 0),
        ("2 < air.temperature <= 9", 1),
        ("2 < air.temperature < 9", 0),
        ("air.temperature - 2 * pump.if == 3", 1),
        ("abs(-air.temperature) / .5e1", 1.8),
        ("max(door, pump.if)", 3),
        ("door == false", 1),
        ("gone > 1", math.nan),
        ("gone != 1", math.nan),
        ("not gone", math.nan),
        ("gone and pump.if", math.nan),
        ("gone and door", 0),
        ("gone or pump.if", 1),
        ("gone or door", math.nan),
        ("min(1, gone)", math.nan),
        ("1 / door", math.nan),
        ("sqrt(-1)", math.nan),
    ],
)
def test_value(text, expected):
    assert parse(text).evaluate(VALUES) == pytest.approx(expected, nan_ok=True)


def test_label_stands_for_its_index():
    expression = parse("motion.label == 'walking'", lambda _: ("sitting", "walking"))
    assert [expression.evaluate({"motion.label": index}) for index in (0, 1)] == [0, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("door = 1", "write `==` instead of `=`"),
        ("door && door", "write `and`"),
        ("door >", "expected a channel or a number, but found the end"),
        ("(door", r"expected `\)`"),
        ("door door", "found `door`"),
        ("sqr(door)", "did you mean 'sqrt'"),
        ("door == 'open'", "not a label"),
        ("__import__('os').system('true')", "unknown function"),
        ("(" * 40 + "door" + ")" * 40, "nested at most"),
        ("not " * 300 + "door", "at most 256"),
    ],
)
def test_mistake_is_named(text, message):
    with pytest.raises(ConfigError, match=message):
        parse(text)


CONDITIONS = st.recursive(
    st.builds(
        "{} {} {}".format,
        st.sampled_from("ab1"),
        st.sampled_from(["<", ">=", "==", "!="]),
        st.sampled_from("bc0"),
    ),
    lambda inner: (
        st.builds("{} {} {}".format, inner, st.sampled_from(["and", "or"]), inner)
        | inner.map("not {}".format)
        | inner.map("({})".format)
    ),
    max_leaves=8,
)


@given(CONDITIONS, st.fixed_dictionaries({name: st.sampled_from([0.0, 1.0, 2.0]) for name in "abc"}))
def test_known_values_give_what_python_gives(text, values):
    assert parse(text).evaluate(values) == eval(text, {}, values)


@given(st.lists(st.sampled_from([*"()+-*/<,'.1e=²", "not", "and", "a", "min", " "])).map("".join) | st.text())
def test_any_text_gives_a_number_or_a_config_error(text):
    try:
        expression = parse(text)
    except ConfigError:
        return
    assert isinstance(expression.evaluate(dict.fromkeys(expression.channels, 2.0)), float | int)
