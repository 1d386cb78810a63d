"""Surveys the cloud's own clock."""

from collections.abc import Iterator
from itertools import dropwhile

import sqlalchemy as sa

from sixc_cloud.platform.clock.record import PROVEN_AFTER_NS, load_record
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.feature import Condition
from sixc_core.data.durations import DAY, SECOND, spell
from sixc_core.data.instants import CLOCK_SLACK_NS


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
