"""The ledgers against the store, the pins and the alerts."""

from collections import Counter
from dataclasses import dataclass, fields
from datetime import datetime

import numpy as np

from sixc_core.data.durations import SECOND

from chaos.counter import NAMES, SERIALS_PER_START, values_of
from chaos.installation import FLUSH_S

_BOUND_NS = (FLUSH_S + 1) * SECOND
_MOST_TIME_ERROR_NS = 5 * SECOND
_PAUSE_NS = 4 * SECOND
_MUST_BE_ZERO = (
    "duplicated",
    "altered",
    "misdated",
    "lost_beyond_the_bound",
    "lost_but_not_shown",
    "outputs_unsafe",
    "outputs_stuck_off",
    "alerts_missed",
    "alerts_left_open",
    "agents_that_exited",
    "orders_not_followed",
)


@dataclass
class Verdict:
    """Readings first, and then decisions."""

    taken: int = 0
    stored: int = 0
    duplicated: int = 0
    altered: int = 0
    misdated: int = 0
    dated_by_a_wrong_cloud_clock: int = 0
    lost_with_a_killed_agent: int = 0
    """Within its last flush + 1 seconds."""
    lost_with_a_destroyed_outbox: int = 0
    lost_with_an_unwritable_card: int = 0
    """The agent held them in memory, and was killed."""
    lost_with_a_restored_cloud: int = 0
    lost_beyond_the_bound: int = 0
    lost_but_not_shown: int = 0
    times_an_output_had_to_be_off: int = 0
    outputs_unsafe: int = 0
    outputs_stuck_off: int = 0
    alerts_due: int = 0
    alerts_lost_with_an_outbox: int = 0
    alerts_missed: int = 0
    alerts_left_open: int = 0
    agents_that_exited: int = 0
    orders_not_followed: int = 0
    """Pushes and resets, while no fault lasted."""

    @property
    def holds(self):
        return self.stored > 0 and not any(getattr(self, name) for name in _MUST_BE_ZERO)

    def __add__(self, other):
        return Verdict(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(self)))

    def __str__(self):
        return "\n".join(
            f"{each.name.replace('_', ' '):30}{getattr(self, each.name):>12,}" for each in fields(self)
        )


def judge(installation):
    installation.note_raised()
    verdict = Verdict()
    for device in installation.devices:
        verdict += _readings(device, installation.cloud_skews) + _decisions(installation, device)
    return verdict + Verdict(**Counter(field for field, _ in installation.findings))


def _decisions(installation, device):
    ledger, runs = device.ledger, device.blocks()
    for demand, when in ledger.breaches(np.concatenate(runs)):
        since = f"{demand.reason} since {_clock(demand.start)}"
        installation.find(
            "outputs_unsafe", f"{device.name}: {demand.output} was on at {_clock(when)}, and {since}"
        )
    pauses = [(run[n], run[n + 1]) for run in runs for n in np.flatnonzero(np.diff(run) > _PAUSE_NS)]
    due = dict(ledger.alerts_due(pauses))
    unlisted = {each for each in due if (device.name, *each) not in installation.raised}
    for rule, value in sorted(unlisted - device.forfeited_alerts):
        installation.find(
            "alerts_missed", f"{device.name}: no {rule} for {value}, at {_clock(due[rule, value])}"
        )
    return Verdict(
        times_an_output_had_to_be_off=len(list(ledger.demands())),
        alerts_due=len(due),
        alerts_lost_with_an_outbox=len(unlisted & device.forfeited_alerts),
    )


def _clock(time_ns):
    return f"{datetime.fromtimestamp(time_ns / SECOND).astimezone():%H:%M:%S.%f}"[:-3]


def _readings(device, cloud_skews):
    times, values = device.stored(*NAMES)
    serials, counts = np.unique(values[0].astype(np.int64), return_counts=True)
    taken, true_times, may_die = _taken(device)
    place = np.searchsorted(taken, values[0].astype(np.int64)).clip(max=len(taken) - 1)
    expected = values_of(taken[place])
    same = (values.view(np.int64) == expected.view(np.int64)) | (np.isnan(values) & np.isnan(expected))
    lost = ~np.isin(taken, serials)
    causes, unexplained = Counter(), lost
    for cause, explains in _causes_of_loss(device, taken, true_times, may_die).items():
        causes[cause], unexplained = int((unexplained & explains).sum()), unexplained & ~explains
    errors = times - true_times[place]
    errors = errors[abs(errors) > _MOST_TIME_ERROR_NS]
    followed = np.zeros(len(errors), bool)
    for skew_s in cloud_skews:
        followed |= abs(errors - skew_s * SECOND) <= _MOST_TIME_ERROR_NS
    rows = Verdict(
        taken=len(taken),
        stored=len(times),
        duplicated=int((counts - 1).sum()),
        altered=int((~same.all(axis=0)).sum()),
        misdated=int((~followed).sum()),
        dated_by_a_wrong_cloud_clock=int(followed.sum()),
        **causes,
        lost_beyond_the_bound=int(unexplained.sum()),
        lost_but_not_shown=_not_shown(device, taken, lost),
    )
    return Verdict(*(len(NAMES) * getattr(rows, each.name) for each in fields(rows)))


def _causes_of_loss(device, taken, true_times, may_die):
    """For each cause, the rows that it may have cost."""
    unwritten = np.zeros(len(taken), bool)
    for start, end in device.ledger.unwritten:
        unwritten |= (start - _BOUND_NS <= true_times) & (true_times <= end)
    return {
        "lost_with_a_restored_cloud": np.isin(taken, np.fromiter(device.rolled_back, np.int64)),
        "lost_with_a_destroyed_outbox": np.isin(taken, np.fromiter(device.forfeited, np.int64)),
        "lost_with_a_killed_agent": may_die,
        "lost_with_an_unwritable_card": unwritten,
    }


def _taken(device):
    """Each row's serial number, its true time, and whether a kill may have cost it."""
    serials, times, may_die = [], [], []
    for start, blocks in enumerate(device.blocks()):
        serials.append(start * SERIALS_PER_START + np.arange(len(blocks) * device.rows))
        times.append(blocks.repeat(device.rows))
        may_die.append((times[-1] >= blocks.max(initial=0) - _BOUND_NS) & (start in device.killed))
    return map(np.concatenate, (serials, times, may_die))


def _not_shown(device, taken, lost):
    """Numbers missing before a run's last stored row must be counted. Those after it need a gap.

    Nobody can know of a run of which nothing has arrived and no card has a record.
    """
    status, counted, cut_short = device.site.device(device.name), 0, []
    for start in range(len(device.counts)):
        own = lost[taken // SERIALS_PER_START == start]
        arrived = np.flatnonzero(~own).max(initial=-1) + 1
        counted += int(own[:arrived].sum())
        if arrived < len(own) and (arrived or start not in device.unrecorded):
            cut_short.append(len(own) - arrived)
    uncounted = max(0, counted - status["lost"] // len(NAMES))
    return uncounted + int(sum(cut_short[len(status["gaps_after"]) :]))
