"""What each pin and alert of a device should be. It knows what the run did, and none of sixc's logic.

Delays are counted in blocks of the counter, which the agent takes ten times a second. So a busy machine or a
frozen agent is no finding, and a fast agent gets no longer than the manual says.
"""

import os
import threading
import time
from bisect import bisect
from collections import defaultdict
from itertools import count, pairwise, product
from typing import NamedTuple

import numpy as np

from chaos.controls import ALERT_OF, INPUTS, LIMIT, OUTPUT_OF, PINS, pushed_limit
from chaos.inputs import DEATHS

NEVER = 2**63 - 1
DELAY_BLOCKS = 10
"""An input is read within one block. The rest is for threads that do not get their turn."""
STALE_BLOCKS = 50 + DELAY_BLOCKS
_UNDER_ANY_LIMIT = 10


class Episode(NamedTuple):
    """A time in which an input had one value. No other episode has that value."""

    start: int
    state: str
    """`low`, `high` or `dead`."""
    value: float
    end: int = NEVER


class Demand(NamedTuple):
    """An output must be off from `start` to `end`, after a delay."""

    output: str
    start: int
    end: int
    delay_blocks: int
    reason: str


class Ledger:
    def __init__(self, folder, now=time.time_ns):
        folder.mkdir()
        self._now = now
        self.environment = {"CHAOS_INPUTS": str(folder / "inputs"), "CHAOS_JOURNAL": str(folder / "journal")}
        self.version = 0
        """Of the newest layer that the device has confirmed."""
        self.confirmed, self.resets, self.downtimes, self.old_cards = [], [], [], []
        self.cloud_restores, self.damages = [], []
        """A damaged layer raises no alert of its own. Its output must be off all the same."""
        self.unwritten = []
        """Spans in which the card took no writes, each up to a kill."""
        self.read_at, self.levels = {}, defaultdict(list)
        self._episodes, self._numbers, self._lock = defaultdict(list), count(1), threading.Lock()
        self._values = np.memmap(folder / "inputs", np.float64, "w+", shape=len(INPUTS))
        for name in INPUTS:
            self.set(name, "low")
        os.mkfifo(folder / "journal")
        self._pipe = os.open(folder / "journal", os.O_RDWR)
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def close(self):
        os.write(self._pipe, b"\n")
        self._listener.join()

    def set(self, name, state, *, unless_dead=False):
        """To `low`, `high` or one of `DEATHS`."""
        with self._lock:
            if unless_dead and self.state(name) == "dead":
                return
            limit = pushed_limit(self.version) if name == "level" else LIMIT
            base = limit if state == "high" else _UNDER_ANY_LIMIT
            value = DEATHS.get(state, base + next(self._numbers) / 2**16)
            self._episodes[name].append(Episode(self._now(), "dead" if state in DEATHS else state, value))
            self._values[INPUTS.index(name)] = value

    def state(self, name):
        return self._episodes[name][-1].state

    def was_read(self, name):
        return self._episodes[name][-1].value in self.read_at

    def is_on(self, output):
        return bool(self.levels[output] and self.levels[output][-1][1])

    def episodes(self, name):
        begun = self._episodes[name]
        return [each._replace(end=later.start) for each, later in pairwise(begun)] + begun[-1:]

    def has_layer(self):
        return bool(self.confirmed) and self.confirmed[-1] > max(self._layer_losses(), default=0)

    def is_latched(self):
        """Whether it must be. A sensor that was dead or stale for a moment may have tripped it too."""
        return any(each.end == NEVER for each in self._latches())

    def demands(self):
        for name, output in OUTPUT_OF.items():
            for each in self.episodes(name):
                if each.state != "low":
                    delay = STALE_BLOCKS if each.value == DEATHS["hang"] else DELAY_BLOCKS
                    for start, end in self._with_its_rule(name, each.start, each.end, self._layer_losses()):
                        yield Demand(output, start, end, delay, f"{name} was {each.state}")
        yield from self._latches()
        for start, end in self.downtimes:
            yield from (Demand(output, start, end, 0, "the agent was down") for output in PINS)

    def breaches(self, blocks):
        """Each demand that was not met, and when. `blocks` has the time of each block of all runs."""
        for demand in self.demands():
            due = self._due(demand, blocks)
            times_on = pairwise([*self.levels[demand.output], (NEVER, 0)])
            late = (max(on, due) for (on, level), (off, _) in times_on if level and off > due)
            if (first := next(late, NEVER)) < demand.end:
                yield demand, first

    def alerts_due(self, pauses):
        """The rule, value and time of each rise of an input that the agent saw, both before and after.

        In `pauses` the agent was frozen, so an interlock may have tripped on a stale input just before.
        """
        excused = [*pauses, *self.unwritten, *((when, when) for when in self.old_cards)]
        for name, rule in ALERT_OF.items():
            # A latch's alert spans several rises, so only the checks between rounds judge it.
            for before, each in pairwise(self.episodes(name) if name != "flame" else ()):
                span = first, last = self.read_at.get(before.value), self.read_at.get(each.value)
                if (before.state, each.state) != ("low", "high") or not (first and last):
                    continue
                in_doubt = any(start < last and first < end for start, end in excused)
                if span in self._with_its_rule(name, *span, self.old_cards + self.damages) and not in_doubt:
                    yield (rule, each.value), each.start

    def _due(self, demand, blocks):
        """An agent that starts after the cause has no delay: it must not switch on before it knows."""
        if not demand.delay_blocks:
            return demand.start
        place = np.searchsorted(blocks, demand.start) + demand.delay_blocks
        downs = (max(start, demand.start) for start, end in self.downtimes if end > demand.start)
        return min(int(blocks[place]) if place < len(blocks) else NEVER, next(downs, NEVER))

    def _latches(self):
        """From a trip that the agent saw until a reset is sent, or until an older card is put in."""
        for each in self.episodes("flame"):
            if each.state == "high" and (read := self.read_at.get(each.value)):
                ends = [when for when in (*self.resets, *self.old_cards) if when > read]
                yield Demand("burner", read, min(ends, default=NEVER), 0, "it was latched")

    def _layer_losses(self):
        """When it may be left with an older layer: on an old card, or if the cloud has lost it too."""
        both = [
            max(damage, restore)
            for damage, restore in product(self.damages, self.cloud_restores)
            if bisect(self.confirmed, damage) == bisect(self.confirmed, restore)
        ]
        return self.old_cards + both

    def _with_its_rule(self, name, start, end, losses):
        """The parts of a span in which the device has the input's rule. `losses` cost it its layer."""
        if name != "level":
            return [(start, end)]
        spans = {}
        for since in self.confirmed:
            spans.setdefault(min((when for when in losses if when > since), default=NEVER), since)
        return [
            (max(start, since), min(end, until))
            for until, since in spans.items()
            if since < end and start < until
        ]

    def _listen(self):
        outputs = {f"GPIO{pin}": name for name, pin in PINS.items()}
        with os.fdopen(self._pipe) as journal:
            for line in iter(journal.readline, "\n"):
                when, what, value = line.split()
                if what == "read":
                    self.read_at.setdefault(float(value), int(when))
                else:
                    self.levels[outputs[what]].append((int(when), float(value)))
