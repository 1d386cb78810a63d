"""The chaos run proves nothing unless its ledger finds what a faulty agent does."""

from contextlib import closing

import numpy as np
import pytest

from chaos.ledger import NEVER, Ledger

BLOCKS = np.arange(1000)
"""Time is counted in blocks here."""


class Script:
    def __init__(self, folder):
        self.now = 0
        self.ledger = Ledger(folder / "ledger", now=lambda: self.now)

    def set(self, when, name, state):
        """The agent reads it steadily."""
        self.now = when
        self.ledger.set(name, state)
        value = self.ledger.episodes(name)[-1].value
        self.ledger.read_at[value] = when + 20
        return value

    def breaches(self, output, *levels):
        self.ledger.levels[output] = list(levels)
        return [(demand.reason, when) for demand, when in self.ledger.breaches(BLOCKS)]


@pytest.fixture
def script(tmp_path):
    script = Script(tmp_path)
    with closing(script.ledger):
        yield script


@pytest.mark.parametrize(("state", "due"), [("high", 110), ("error", 110), ("NaN", 110), ("hang", 160)])
def test_a_heater_must_be_off_after_the_delay(script, state, due):
    script.set(100, "room", state)
    assert script.breaches("heater", (1, 1), (due, 0)) == []
    assert [when for _, when in script.breaches("heater", (1, 1), (due + 1, 0))] == [due]


def test_an_agent_that_starts_on_a_high_input_has_no_delay(script):
    script.ledger.downtimes.append([90, 102])
    script.set(100, "pressure", "high")
    assert script.breaches("pump", (103, 1), (104, 0)) == [("pressure was high", 103)]


def test_a_pin_must_be_off_while_the_agent_is_down(script):
    script.ledger.downtimes.append([90, NEVER])
    assert script.breaches("pump", (1, 1)) == [("the agent was down", 90)]


def test_a_latch_lasts_until_its_reset(script):
    script.set(100, "flame", "high")
    script.set(200, "flame", "low")
    assert script.ledger.is_latched()
    script.ledger.resets.append(400)
    assert script.breaches("burner", (300, 1)) == [("it was latched", 300)]
    assert (script.breaches("burner", (401, 1)), script.ledger.is_latched()) == ([], False)


def test_a_pushed_rule_holds_from_its_confirmation_until_an_old_card(script):
    script.set(100, "level", "high")
    script.ledger.confirmed.append(200)
    script.ledger.old_cards.append(400)
    assert script.breaches("valve", (1, 1), (200, 0), (400, 1)) == []
    assert script.breaches("valve", (300, 1), (301, 0)) == [("level was high", 300)]


def test_each_rise_that_the_agent_saw_is_due_an_alert(script):
    rises = []
    for when in (100, 300):
        script.set(when, "door", "low")
        rises.append(("door_open", script.set(when + 100, "door", "high")))
    assert list(dict(script.ledger.alerts_due(pauses=[]))) == rises
    assert list(dict(script.ledger.alerts_due(pauses=[(350, 410)]))) == rises[:1]
