from math import nan
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sixc_core.data import config
from sixc_core.data.batch import Batch, Channel, Layout
from sixc_core.data.durations import SECOND
from sixc_core.errors import ConfigError
from sixc_core.rules.engine import LIVE, Engine
from sixc_core.rules.rule import Rule, RuleSettings

HEAT = Layout((Channel("heat", period_ns=SECOND),))
SCORE = Layout((Channel("score", period_ns=SECOND),))
DOOR = Layout((Channel("door", kind="state"),))
DUMP = {"dump": True}


class Bench:
    """One rule, and a log of what it did and when, in seconds."""

    def __init__(self, when="heat > 8", **settings):
        place = config.Place(Path("test.toml"))
        table = {"when": when, "alert": "info"} | {key.rstrip("_"): value for key, value in settings.items()}
        self.rule = Rule("rule", config.convert(table, RuleSettings, place), lambda _: (), place)
        self.log, self.silences = [], []
        self.engine = Engine(self)
        self.engine.install([self.rule], 30 * SECOND)

    def rule_changed(self, rule, time, timeline):
        if rule.active != (bool(self.log) and self.log[-1][0] == "fired"):
            self.log.append(("fired" if rule.active else "cleared", time / SECOND))

    def input_changed(self, channel, overdue, time, timeline):
        self.silences.append((channel, overdue, time / SECOND))

    def feed(self, values, start=0, layout=HEAT, timeline=LIVE):
        self.engine.feed([batch(layout, values, start)], timeline)
        return self


def batch(layout, values, start=0):
    return Batch(layout, (start + np.arange(len(values))) * SECOND, np.array([values], float))


def test_fires_and_clears_with_its_condition():
    assert Bench().feed([1, 9, 9, 1]).log == [("fired", 1), ("cleared", 3)]


def test_hold_starts_again_when_the_condition_breaks():
    assert Bench(for_="3s").feed([9, 9, 9, 1, 9, 9, 9, 9]).log == [("fired", 7)]


def test_hold_ends_between_readings():
    bench = Bench("door", for_="1.5s").feed([1], layout=DOOR)
    assert bench.engine.due() == 1.5 * SECOND
    bench.engine.advance(10 * SECOND)
    assert bench.log == [("fired", 1.5)]


def test_freezer_near_its_limit_fires_once():
    bench = Bench(clear="heat < 6", clear_for="2s").feed([9, 7.9, 8.1, 7, 5, 8.2, 5, 5, 5])
    assert bench.log == [("fired", 0), ("cleared", 8)]


def test_clear_does_not_count_while_the_condition_still_holds():
    assert Bench(clear="heat > 0").feed([9, 9, 9, 5]).log == [("fired", 0), ("cleared", 3)]


def test_latch_holds_until_reset():
    bench = Bench(latch=True).feed([9, 1, 1])
    assert bench.log == [("fired", 0)]
    bench.engine.reset(bench.rule)
    assert bench.feed([1, 9], start=3).log == [("fired", 0), ("cleared", 2), ("fired", 4)]


def test_missing_value_is_not_zero_and_keeps_the_state():
    assert Bench("heat < 2").feed([5, nan, 5]).log == []
    assert Bench().feed([9, nan, nan, 9]).log == [("fired", 0)]


def test_unknown_time_neither_counts_towards_a_hold_nor_resets_it():
    assert Bench(for_="3s").feed([9, 9, nan, nan, 9, 9]).log == [("fired", 5)]


def test_stale_input_is_reported_and_cannot_complete_a_hold():
    bench = Bench(for_="20s").feed([9]).feed([1], start=100)
    assert bench.log == []
    assert bench.silences == [("heat", True, 5), ("heat", False, 100)]


def test_run_of_missing_values_is_reported_like_silence():
    assert Bench().feed([1] + [nan] * 8).silences == [("heat", True, 5)]


def test_input_that_never_reports_is_overdue_after_the_warm_up():
    bench = Bench()
    bench.engine.advance(60 * SECOND)
    assert bench.silences == [("heat", True, 30)]


def test_on_change_input_stays_fresh_until_its_driver_fails():
    bench = Bench("door", interlock=True).feed([0], layout=DOOR)
    bench.engine.advance(10_000 * SECOND)
    assert (bench.log, bench.silences) == ([], [])
    bench.engine.lose(["door"])
    assert bench.log == [("fired", 10_000)]


def test_interlock_trips_at_once_on_unknown():
    assert Bench(interlock=True, for_="10s").feed([1, nan, 1]).log == [("fired", 1), ("cleared", 2)]


def test_interlock_keeps_its_outputs_safe_before_the_first_reading_without_firing():
    bench = Bench(interlock=True, latch=True, set=DUMP)
    assert (bench.rule.keeps_safe, bench.rule.drives) == (True, False)
    bench.feed([1])
    assert (bench.rule.keeps_safe, bench.rule.drives) == (False, False)
    assert bench.log == []


@pytest.mark.parametrize(("first", "trips"), [(7, False), (9, True)])
def test_interlock_whose_input_never_reports_alerts_but_trips_only_for_a_reading(first, trips):
    bench = Bench(interlock=True, latch=True, clear="heat < 6", set=DUMP)
    bench.engine.advance(60 * SECOND)
    assert (bench.log, bench.rule.keeps_safe, bench.rule.drives) == ([("fired", 30)], True, False)
    bench.feed([first], start=60)
    assert (bench.rule.active, bench.rule.drives, bench.rule.keeps_safe) == (trips, trips, False)


@pytest.mark.parametrize(
    ("settings", "last", "outcome"),
    [
        ({}, 9, "fires"),
        ({"on_unknown": "hold"}, 9, "fires drives"),
        ({"on_unknown": "hold"}, 1, ""),
        ({"latch": True}, 9, "fires drives"),
        ({"interlock": True}, 1, "fires drives"),
        ({"interlock": True, "on_unknown": "safe"}, 1, "safe"),
        ({"interlock": True, "on_unknown": "safe"}, 9, "fires drives"),
        ({"interlock": True, "on_unknown": "hold"}, 1, ""),
    ],
)
def test_what_a_rule_does_once_its_input_has_gone_stale(settings, last, outcome):
    bench = Bench(set=DUMP, **settings).feed([last])
    bench.engine.advance(6 * SECOND)
    state = {"fires": bench.rule.active, "drives": bench.rule.drives, "safe": bench.rule.keeps_safe}
    assert [word for word, holds in state.items() if holds] == outcome.split()


def test_rule_that_has_let_go_resumes_only_if_its_condition_still_holds():
    assert Bench(set=DUMP, for_="1s").feed([9, 9, nan, 9]).rule.drives
    rule = Bench(set=DUMP, clear_for="1m").feed([9, nan, 1]).rule
    assert (rule.active, rule.drives) == (True, False)


def test_only_an_interlock_can_be_told_to_trip():
    with pytest.raises(ConfigError, match="only an interlock can trip"):
        Bench(on_unknown="trip")


def test_rule_over_a_recording_and_a_live_input_runs_on_the_recordings_time():
    bench = Bench("heat > 8 and not door", for_="2s").feed([0], start=7, layout=DOOR)
    bench.feed([9, 9, 9], start=1_600_000_000, timeline="pump")
    bench.feed([1], start=8, layout=DOOR)
    assert bench.log == [("fired", 1_600_000_002), ("cleared", 1_600_000_002)]


def test_ended_recording_is_no_fault_and_completes_no_hold():
    bench = Bench(for_="3s").feed([9])
    bench.engine.retire(["heat"])
    bench.engine.advance(100 * SECOND)
    assert (bench.log, bench.silences) == ([], [])


@given(
    st.lists(st.tuples(st.sampled_from([1, 1, 1, 2, 9]), *[st.sampled_from([1, 9, 9, nan])] * 2), min_size=1),
    st.booleans(),
)
def test_backlog_in_one_piece_gives_the_same_answer_as_live_data(rows, interlock):
    steps, heat, score = np.array(rows).T
    times = np.cumsum(steps).astype(np.int64) * SECOND
    batches = [Batch(HEAT, times, heat[None]), Batch(SCORE, times, score[None])]
    live, late = (
        Bench("heat > 8 and score > 8", for_="2.5s", clear_for="1s", interlock=interlock) for _ in "ab"
    )

    late.engine.feed(batches)
    for row, time in enumerate(times.tolist()):
        live.engine.advance(time - SECOND // 3)
        live.engine.feed([each[row : row + 1] for each in batches])

    assert (late.log, late.silences) == (live.log, live.silences)
