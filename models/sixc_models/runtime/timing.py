"""How long a model takes for a decision on this machine."""

import time
from statistics import median_low

import numpy as np

from sixc_core.errors import DataError
from sixc_models.runtime.model import Model
from sixc_models.runtime.selftest import pattern_rows
from sixc_models.runtime.stream import Stream

_TIMED_DECISIONS, _TIMED_S = 15, 2


def time_decisions(model: Model, stream: Stream, *, strict: bool = False) -> int:
    """In nanoseconds of processor time, which a busy machine does not stretch. `strict` wants numbers too."""
    hop = model.metadata.windowing.hop
    rows = pattern_rows(model.metadata, model.window + _TIMED_DECISIONS * hop)
    times = np.arange(rows.shape[1]) * model.period_ns
    stream.push(times[: model.window], rows[:, : model.window])
    costs_ns, deadline = [], time.monotonic() + _TIMED_S
    for first in range(model.window, len(times), hop):
        began = time.thread_time_ns()
        _, results = stream.push(times[first : first + hop], rows[:, first : first + hop])
        costs_ns.append(time.thread_time_ns() - began)
        if strict and np.isnan(results).any():
            raise DataError("it gives no number for readings like those it was trained on")
        if time.monotonic() > deadline:
            break
    return median_low(costs_ns)
