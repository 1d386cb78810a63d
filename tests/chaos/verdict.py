"""The ledger against the store."""

import io
from dataclasses import dataclass, fields

import numpy as np
import pyarrow.parquet as pq

from sixc_core.data.durations import SECOND

from chaos.counter import NAMES, SERIALS_PER_START, ledger_of, values_of
from chaos.plant import FLUSH_S

_BOUND_NS = (FLUSH_S + 1) * SECOND
_MOST_TIME_ERROR_S = 5


@dataclass
class Verdict:
    """In readings."""

    taken: int = 0
    stored: int = 0
    duplicated: int = 0
    altered: int = 0
    misdated: int = 0
    lost_with_a_killed_agent: int = 0
    """Within its last flush + 1 seconds."""
    lost_with_a_destroyed_outbox: int = 0
    lost_beyond_the_bound: int = 0
    lost_but_not_shown: int = 0

    @property
    def holds(self):
        wrong = (
            self.duplicated
            + self.altered
            + self.misdated
            + self.lost_beyond_the_bound
            + self.lost_but_not_shown
        )
        return self.stored > 0 and not wrong

    def __add__(self, other):
        return Verdict(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(self)))

    def __str__(self):
        return "\n".join(
            f"{each.name.replace('_', ' '):30}{getattr(self, each.name):>12,}" for each in fields(self)
        )


def judge(device):
    times, values = _stored(device)
    serials, counts = np.unique(values[0].astype(np.int64), return_counts=True)
    taken, true_times, may_die = _taken(device)
    place = np.searchsorted(taken, values[0].astype(np.int64)).clip(max=len(taken) - 1)
    expected = values_of(taken[place])
    same = (values.view(np.int64) == expected.view(np.int64)) | (np.isnan(values) & np.isnan(expected))
    lost = ~np.isin(taken, serials)
    forfeited = np.isin(taken, np.fromiter(device.forfeited, np.int64))
    rows = Verdict(
        taken=len(taken),
        stored=len(times),
        duplicated=int((counts - 1).sum()),
        altered=int((~same.all(axis=0)).sum()),
        misdated=int((abs(times - true_times[place]) > _MOST_TIME_ERROR_S * SECOND).sum()),
        lost_with_a_killed_agent=int((lost & may_die & ~forfeited).sum()),
        lost_with_a_destroyed_outbox=int((lost & forfeited).sum()),
        lost_beyond_the_bound=int((lost & ~may_die & ~forfeited).sum()),
        lost_but_not_shown=_not_shown(device, taken, lost),
    )
    return Verdict(*(len(NAMES) * getattr(rows, each.name) for each in fields(rows)))


def _stored(device):
    query = {"channel": [f"count.{name}" for name in NAMES], "format": "parquet"}
    reply = device.site.api.get(f"/api/devices/{device.name}/export", params=query, timeout=600)
    time, *columns = pq.read_table(io.BytesIO(reply.raise_for_status().content)).columns
    return time.to_numpy().view(np.int64), np.array([column.to_numpy() for column in columns])


def _taken(device):
    """Each row's serial number, its true time, and whether a kill may have cost it."""
    serials, times, may_die = [], [], []
    for start, file in enumerate(device.ledgers):
        ledger = ledger_of(file)
        blocks = np.array(ledger[1 : 1 + ledger[0]])
        serials.append(start * SERIALS_PER_START + np.arange(len(blocks) * device.rows))
        times.append(blocks.repeat(device.rows))
        may_die.append((times[-1] >= blocks.max(initial=0) - _BOUND_NS) & (start in device.killed))
    return map(np.concatenate, (serials, times, may_die))


def _not_shown(device, taken, lost):
    """Numbers missing before a run's last stored row must be counted. Those after it need a gap."""
    status, counted, cut_short = device.site.device(device.name), 0, []
    for start in range(len(device.ledgers)):
        own = lost[taken // SERIALS_PER_START == start]
        arrived = np.flatnonzero(~own).max(initial=-1) + 1
        counted += int(own[:arrived].sum())
        if start in device.killed and arrived < len(own):
            cut_short.append(len(own) - arrived)
    uncounted = max(0, counted - status["lost"] // len(NAMES))
    return uncounted + int(sum(cut_short[len(status["gaps_after"]) :]))
