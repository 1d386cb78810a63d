"""A model file, checked and ready to run."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from sixc_core.data.batch import Channel, Times, Values
from sixc_core.errors import DataError, NewerFormatError
from sixc_models.runtime import container, selftest
from sixc_models.runtime.head import Head
from sixc_models.runtime.metadata import decode
from sixc_models.runtime.network import Network
from sixc_models.runtime.stream import Stream

MAX_MODEL_BYTES = 256 * 2**20
_PREDICT_VALUES = 2**21
_Head = TypeVar("_Head", bound=Head)


@dataclass(frozen=True)
class Prediction:
    """For each row of a recording, the decision that stood at that moment; NaN where there was none."""

    times: Times
    columns: tuple[str, ...]
    values: Values
    """One line per column."""

    def __getitem__(self, column: str) -> Values:
        return np.asarray(self.values[self.columns.index(column)])


class Model:
    def __init__(self, content: bytes) -> None:
        if (written := container.read_metadata(content)) is None:
            raise DataError("it does not say which channels it reads: add that with `sixc model wrap`")
        self.content, self.metadata = content, decode(written)
        windowing = self.metadata.windowing
        self.inputs: tuple[str, ...] = tuple(each.name for each in self.metadata.inputs)
        self.window: int = windowing.window
        self.period_ns: int = windowing.period_ns
        try:
            head = self.stream().head
            with np.errstate(all="ignore"):
                head.summarise(head.decide(np.zeros((1, len(self.inputs), self.window))))
        except DataError:
            raise
        except (ValueError, LookupError, RuntimeError) as error:
            raise DataError(
                f"its metadata does not fit its network ({error}): train or wrap it again"
            ) from None
        self.task: str = self.metadata.head.task
        self.head_type = type(head)
        self.outputs: tuple[Channel, ...] = tuple(
            replace(channel, period_ns=windowing.period_ns * windowing.hop) for channel in head.channels
        )
        self.columns: tuple[str, ...] = head.columns
        """What `predict` gives. Unlike `outputs`: every step of a forecast, every class's probability."""

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Model":
        with model_file(path) as content:
            return cls(content)

    def stream(self, max_gap_ns: int | None = None, *, bulk: bool = False) -> Stream:
        """A longer pause than `max_gap_ns` restarts the window; the default is a few periods. `bulk` is
        faster for thousands of rows a call, and slower for a few."""
        metadata = self.metadata
        if max_gap_ns is not None:
            metadata = replace(metadata, windowing=replace(metadata.windowing, max_gap_ns=max_gap_ns))
        return Stream(Network(self.content, metadata.execution, bulk=bulk), metadata)

    def head(self, kind: type[_Head]) -> _Head:
        """With an interpreter of its own, for whoever knows which kind it is."""
        head = self.stream().head
        assert isinstance(head, kind)
        return head

    def self_test(self) -> None:
        """Raise DataError unless this machine computes what the trainer's did."""
        selftest.check(self.metadata, Network(self.content, self.metadata.execution))

    def predict(self, times: Times, values: Values) -> Prediction:
        """A whole recording, with a line of `values` for each of `inputs`."""
        parts = [part.values for part in self.predict_in_parts([(times, values)])]
        return Prediction(times, self.columns, np.hstack([np.empty((len(self.columns), 0)), *parts]))

    def predict_in_parts(self, parts: Iterable[tuple[Times, Values]]) -> Iterator[Prediction]:
        """The same for consecutive parts, in bounded memory. A decision stands until the next, or a gap."""
        stream, windowing = self.stream(bulk=True), self.metadata.windowing
        standing, standing_ns = np.full((1, len(self.columns)), np.nan), np.zeros(1, np.int64)
        lasts_ns = (windowing.hop - 1) * windowing.period_ns + windowing.max_gap_ns
        before = standing_pauses = np.zeros(1, np.int64)
        for times, values in self.in_chunks(parts):
            rows = np.arange(len(times))
            pauses = np.cumsum(np.abs(np.diff(times, prepend=before)) > windowing.max_gap_ns)
            decided, decisions = stream.decide(rows, times, values)
            if decisions is not None:
                standing = np.vstack([standing, decisions])
                standing_ns = np.append(standing_ns, times[decided])
                standing_pauses = np.append(standing_pauses, pauses[decided])
            which = np.searchsorted(decided, rows, side="right")
            valid = (times - standing_ns[which] <= lasts_ns) & (pauses == standing_pauses[which])
            yield Prediction(times, self.columns, np.where(valid, standing[which].T, np.nan))
            standing, standing_ns, before = standing[-1:], standing_ns[-1:], times[-1:]
            standing_pauses = standing_pauses[-1:] - pauses[-1]

    def in_chunks(self, parts: Iterable[tuple[Times, Values]]) -> Iterator[tuple[Times, Values]]:
        """The same rows, few enough at a time that their decisions take little memory."""
        size = min(2**16, _PREDICT_VALUES // len(self.columns))
        for times, values in parts:
            for first in range(0, len(times), size):
                yield times[first : first + size], values[:, first : first + size]


@contextmanager
def model_file(path: str | PathLike[str]) -> Iterator[bytes]:
    """The file's content. Errors about it get its name."""
    try:
        if Path(path).stat().st_size > MAX_MODEL_BYTES:
            raise DataError(f"{path} is larger than {MAX_MODEL_BYTES >> 20} MB, the limit for a model")
        content = Path(path).read_bytes()
    except OSError as error:
        raise DataError(f"cannot read the model {path}: {error.strerror}") from None
    try:
        yield content
    except (DataError, NewerFormatError) as error:
        raise type(error)(f"cannot use the model {path}: {error}") from None
