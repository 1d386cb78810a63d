"""Surveys the cloud's own machine: its clock, and its disk days before that is full."""

from collections.abc import Iterator, Sequence
from itertools import dropwhile
from math import inf

import numpy as np
import sqlalchemy as sa

from sixc_cloud.platform.clock.record import PROVEN_AFTER_NS, load_record
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.db.disk import FULL, LONGEST_HISTORY_S, WAY_OUT, Sample
from sixc_cloud.platform.feature import Condition
from sixc_core.data.durations import DAY, SECOND, spell
from sixc_core.data.instants import CLOCK_SLACK_NS
from sixc_core.data.sizes import spell_bytes

_NOTICE_S = 7 * 86_400
# A short history speaks only for the near future: a backlog that arrives is no trend.
_NOTICE_PER_HISTORY = 84
_WINDOWS_S = (2 * 3600, 86_400, LONGEST_HISTORY_S)
_SHORTEST_HISTORY_S = 600
_LOW_SHARE, _LOW_BYTES = 0.1, 1_000_000_000
# An announcement ends only once things are this much better, so that it does not come and go.
_MARGIN = 1.5
# A database that refused a write is tried again now and then, and may refuse again.
_DOUBT_NS = 60 * SECOND


def survey_clock(_cloud: Cloud, connection: sa.Connection) -> Iterator[Condition]:
    """For a day after a step that has lasted, or until the clock steps back."""
    jumps = record.jumps if (record := load_record(connection)) else []
    since = dropwhile(lambda jump: jump.cause != "step" or jump.age_ns > DAY, jumps)
    step_ns = sum(jump.after - jump.before for jump in since if jump.cause != "downtime")
    if abs(step_ns) > CLOCK_SLACK_NS:
        size = spell(abs(step_ns) / SECOND)
        yield Condition(
            None,
            "clock:stepped",
            "warning",
            f"the cloud's clock has jumped {size} {'ahead' if step_ns > 0 else 'back'}",
            "Check the time on the cloud's machine with `timedatectl`. If it is right, nothing needs doing. "
            "If it is wrong, correct it: the fleet dates its readings by it, and after "
            f"{PROVEN_AFTER_NS // DAY} days retention deletes by it.",
        )


def survey_disk(cloud: Cloud, _connection: sa.Connection) -> Iterator[Condition]:
    disk = cloud.disk
    full = Condition(None, "disk:full", "critical", FULL, WAY_OUT)
    if disk.is_full:
        yield full
    elif disk.refused_at is not None and cloud.ticks() - disk.refused_at < _DOUBT_NS:
        yield full._replace(after_s=None)
    if disk.left_bytes is not None and disk.total_bytes is not None:
        yield from _filling(disk.left_bytes, disk.total_bytes, list(disk.history), is_full=disk.is_full)


def _filling(
    left_bytes: int, total_bytes: int, history: list[Sample], *, is_full: bool
) -> Iterator[Condition]:
    forecasts = [_forecast(left_bytes, history, window_s) for window_s in _WINDOWS_S]
    share_of_notice, full_in_s = min(forecasts)
    share = min(share_of_notice, left_bytes / min(_LOW_SHARE * total_bytes, _LOW_BYTES))
    undecided = Condition(None, "disk:filling", after_s=None)
    if share < 1 and not is_full:
        # Coarse figures, since each new text is a write.
        message = f"the cloud's disk has room for {spell_bytes(float(f'{left_bytes:.2g}'))} more"
        if full_in_s <= _NOTICE_S:
            message += f", and at this rate is full in {_roughly(full_in_s)}"
        yield undecided._replace(message=message, advice=WAY_OUT, after_s=0)
    elif share < _MARGIN or _is_after_restart(left_bytes, history):
        yield undecided


def _is_after_restart(left_bytes: int, history: Sequence[Sample]) -> bool:
    """The rate is not known yet, and nobody has made room since the start."""
    is_young = not history or history[-1].ticks - history[0].ticks < _WINDOWS_S[0] * SECOND
    return is_young and all(left_bytes <= _MARGIN * each.left_bytes for each in history)


def _forecast(left_bytes: int, history: Sequence[Sample], window_s: int) -> tuple[float, float]:
    """The time until it is full: as a share of the notice that this window can give, and in seconds."""
    recent = [each for each in history if history[-1].ticks - each.ticks <= window_s * SECOND]
    seen_s = (recent[-1].ticks - recent[0].ticks) / SECOND if recent else 0
    if seen_s < _SHORTEST_HISTORY_S:
        return inf, inf
    used = -np.diff([each.left_bytes for each in recent])
    # Without the largest step: one file that was copied there is no trend.
    if (bytes_per_s := float(used.sum() - max(used.max(), 0)) / seen_s) <= 0:
        return inf, inf
    full_in_s = left_bytes / bytes_per_s
    return full_in_s / min(_NOTICE_S, _NOTICE_PER_HISTORY * seen_s), full_in_s


def _roughly(seconds: float) -> str:
    return f"about {spell(seconds)}" if seconds >= 2 * 3600 else "less than 2 h"
