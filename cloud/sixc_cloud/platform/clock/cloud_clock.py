"""The cloud's time of day. It follows the system clock, but steps only together with the stored deadlines.

So nothing else in the cloud has to care that a clock can jump.
"""

import logging
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from sixc_cloud.platform.clock.deadlines import Deadline, move_dates, move_deadlines, pull_back_deadlines
from sixc_cloud.platform.clock.record import (
    PROVEN_AFTER_NS,
    Cause,
    ClockRecord,
    Jump,
    last_activity,
    load_record,
    save_record,
)
from sixc_cloud.platform.db.database import Database
from sixc_core.data.durations import SECOND
from sixc_core.data.instants import CLOCK_SLACK_NS, EARLIEST, LATEST, iso
from sixc_core.runtime.clock import STEP_NS, StepFilter, SystemTime, is_step

log = logging.getLogger(__name__)

_RECORD_EVERY_NS = 60 * SECOND


class CloudClock:
    def __init__(
        self,
        database: Database,
        system: SystemTime,
        deadlines: Sequence[Deadline],
        dates: Sequence[sa.Column[Any]],
    ) -> None:
        self._deadlines, self._dates = deadlines, dates
        self._database = database
        self._system = system
        self._kernel_boot = system.kernel_boot()
        with database.read() as connection:
            record = load_record(connection)
        ticks = system.ticks()
        self._offset, self._filter = system.wall() - ticks, StepFilter(ticks)
        self._rebooted = record is not None and not self._is_same_boot(record, ticks)
        if record and not self._rebooted:
            self._offset, self._filter = record.time - record.ticks, StepFilter(record.steady_since)
        self._record_due = 0
        self._last_jump: Jump | None = None
        self._was_synchronised = system.synchronised()
        self.synchronised = self._was_synchronised and self._follows_system()
        """Whether our time is that of a system clock which claims to be right."""

    def now(self) -> int:
        ticks, wall = self._system.ticks(), self._system.wall()
        return ticks + self._offset if is_step(self._offset, wall - ticks) else wall

    @property
    def provisional(self) -> bool:
        """Whether our machine has just booted, and nothing has set its clock yet."""
        return self._rebooted and not self.synchronised

    def check(self, *, is_leader: bool = True) -> None:
        """Call it every second or so."""
        ticks, synchronised = self._system.ticks(), self._system.synchronised()
        shown = self._system.wall() - ticks
        first_set = synchronised and not self._was_synchronised
        undone = _takes_back(self._last_jump, ticks + shown)
        believed = first_set or undone or self._filter.believes(self._offset, shown, ticks)
        offset = shown if believed else self._offset
        stepped = is_step(self._offset, offset)
        if is_leader and (stepped or ticks >= self._record_due):
            cause: Cause = "step" if self._filter.is_settled(ticks) and not first_set else "correction"
            with self._database.write() as connection:
                self._record(connection, ticks, ticks + offset, cause, stepped)
                self._offset = offset  # before the writers that wait for us read it
            self._record_due = ticks + _RECORD_EVERY_NS
        if stepped:
            self._filter.stepped(ticks)
        self._offset, self.synchronised = offset, synchronised and believed
        self._was_synchronised |= synchronised
        self._rebooted &= not (stepped or self._filter.is_settled(ticks))

    def _follows_system(self) -> bool:
        return not is_step(self._offset, self._system.wall() - self._system.ticks())

    def _is_same_boot(self, record: ClockRecord, ticks: int) -> bool:
        return record.kernel_boot == self._kernel_boot != "" and ticks >= record.ticks

    def _record(self, connection: sa.Connection, ticks: int, now: int, cause: Cause, stepped: bool) -> None:
        record = load_record(connection)
        jumps = record.jumps if record else []
        if record and self._is_same_boot(record, ticks):
            for each in jumps:
                each.age_ns += ticks - record.ticks
            jump = Jump(record.time + ticks - record.ticks, now, cause)
        else:
            jump = Jump(
                record.time if record else min(now, last_activity(connection) or now), now, "downtime"
            )
            if record and not self.synchronised:
                self._expire(connection, jump.before)
                self._expire(connection, LATEST)  # their age is unknown
        if abs(jump.after - jump.before) > STEP_NS:
            self._follow(connection, jump, jumps[-1] if jumps else None)
            jumps.append(jump)
        pull_back_deadlines(connection, self._deadlines, now)
        unproven = [each for each in jumps if each.age_ns < PROVEN_AFTER_NS]
        self._last_jump = unproven[-1] if unproven else None
        steady_since = ticks if stepped else self._filter.steady_since
        save_record(connection, ClockRecord(self._kernel_boot, ticks, now, steady_since, unproven))

    def _follow(self, connection: sa.Connection, jump: Jump, last: Jump | None) -> None:
        step_ns = jump.after - jump.before
        if jump.cause == "downtime" and step_ns > 0:
            return  # time has passed, as far as anyone can tell
        log.warning("the clock has stepped from %s to %s", iso(jump.before), iso(jump.after))
        self._expire(connection, jump.before)
        if not (last and _takes_back(last, jump.after)):
            move_deadlines(connection, self._deadlines, step_ns)
            return
        # It takes the last jump back, so that was an error. If that passed for downtime, it moved nothing.
        wrong_from = last.after - CLOCK_SLACK_NS
        written_from = wrong_from if last.cause == "downtime" else EARLIEST
        move_deadlines(connection, self._deadlines, step_ns, written_from=written_from)
        move_dates(connection, self._dates, step_ns, dated_from=wrong_from)

    def _expire(self, connection: sa.Connection, time: int) -> None:
        for deadline in self._deadlines:
            if deadline.expire:
                deadline.expire(connection, time)


def _takes_back(jump: Jump | None, time: int) -> bool:
    """Whether this time lies in the stretch that the jump has skipped."""
    return jump is not None and jump.before - CLOCK_SLACK_NS <= time < jump.after - CLOCK_SLACK_NS
