"""The process that loads the model and runs it."""

import gc
import resource
import signal
from collections.abc import Collection, Iterator
from itertools import chain

import msgspec
import numpy as np

from sixc_cloud.features.backtest.chart import chart
from sixc_cloud.features.backtest.messages import PATIENCE_S, BacktestRequest
from sixc_cloud.features.registry.pieces import content_of
from sixc_cloud.features.training.recordings import stored_recordings
from sixc_cloud.platform.db.database import Database
from sixc_cloud.platform.jobs.children import open_store
from sixc_cloud.readings.streams import latest_readings, load_streams
from sixc_core.errors import ConfigError, DataError
from sixc_core.runtime.child_jobs import Answer
from sixc_models import Model
from sixc_models.recordings.recording import usual_period_ns
from sixc_models.runtime.matching import match_inputs
from sixc_models.training.dataset import check_period
from sixc_models.training.predictions import parts_csv

_MOST_BYTES = 2 * 2**30


def _results(database: Database, job: BacktestRequest) -> Iterator[bytes]:
    with database.read() as connection:
        content, streams = content_of(connection, job.digest), load_streams(connection, [job.device_id])
    model = Model(content)
    channels = _match(model, job, latest_readings(streams))
    leading = [stream for stream in streams if channels[0] in stream.layout.names]
    start, end = job.start, min(job.end, max(stream.last_time for stream in leading))
    stored = stored_recordings(database, streams, channels, start, end)
    if start > end or (first := next(stored, None)) is None:
        raise DataError(f"no reading of {channels[0]} is stored in this range")
    if model.window > 1 and len(first) > 10:
        found_ns = usual_period_ns(np.diff(first.times))
        check_period(channels[0], found_ns, model.period_ns, "the model expects one")
    parts = ((each.times, each.values) for each in chain([first], stored))
    if job.points:
        yield msgspec.json.encode(chart(model, channels, parts, int(first.times[0]), end, job.points))
    else:
        yield from parts_csv(model, parts, "s", detail=job.detail)


def _match(model: Model, job: BacktestRequest, channels: Collection[str]) -> list[str]:
    usual = dict(zip(model.inputs, job.usual_inputs, strict=False))
    try:
        matched = match_inputs(model, channels, job.inputs, usual, None)
    except ConfigError as error:
        raise ConfigError(
            f"the model does not fit (`--input INPUT=CHANNEL` names a channel): {error}"
        ) from None
    return [matched[name] for name in model.inputs]


def work(job: BacktestRequest, answer: Answer) -> None:
    gc.freeze()  # or printing rows would have the collector walk the libraries over and over
    resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
    signal.alarm(PATIENCE_S)  # unhandled, it ends even an interpreter that never returns
    with open_store(job.database_url) as database:
        for block in filter(None, _results(database, job)):
            signal.alarm(PATIENCE_S)
            answer(block)
