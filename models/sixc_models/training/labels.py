"""A recording's label column, of words or of numbers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sixc_core.data.batch import Values
from sixc_core.data.names import MAX_NAME_LENGTH, channel_name
from sixc_core.errors import DataError
from sixc_models.recordings.recording import Recording
from sixc_models.runtime.metadata import MAX_LABELS
from sixc_models.runtime.windows import Rows

_HEALTHY = frozenset({"0", "normal", "healthy", "ok", "good", "none", "false", "no", "off"})


def read_labels(
    recordings: Sequence[Recording], column: str, known: Sequence[str] = ()
) -> tuple[Rows, list[str]]:
    """Each row's class (-1 where the cell is empty), and the classes' names: `known`, then the others."""
    codes, names = zip(*(_factorise(recording, column) for recording in recordings), strict=True)
    labels = [*known, *sorted({name for each in names for name in each} - {*known, ""}, key=_natural)]
    if len(labels) > MAX_LABELS:
        raise DataError(
            f"the column {column!r} has {len(labels):,} different values, so it does not hold classes "
            f"(at most {MAX_LABELS}): name another with --label"
        )
    places = {name: n for n, name in enumerate(labels)}
    tables = [np.array([*(places.get(name, -1) for name in each), -1]) for each in names]
    return np.concatenate([table[each] for table, each in zip(tables, codes, strict=True)]), labels


def fault_flags(recordings: Sequence[Recording], column: str) -> Values:
    """1 for a fault, 0 for a healthy row, NaN where the cell is empty."""
    classes, labels = read_labels(recordings, column)
    flags = [float(label.lower() not in _HEALTHY) for label in labels]
    if len(labels) > 1 and all(flags):
        raise DataError(
            f"the column {column!r} holds {', '.join(labels[:5])}: "
            "write 0, normal, healthy or ok in the healthy rows"
        )
    return np.array([*flags, np.nan])[classes]


def _factorise(recording: Recording, column: str) -> tuple[Rows, list[str]]:
    if (words := recording.texts.get(channel_name(column))) is not None:
        codes, found = pd.factorize(words)
        return codes, [str(word)[:MAX_NAME_LENGTH] for word in found]
    codes, found = pd.factorize(recording.values[recording.find(column)])
    return codes, [f"{number + 0.0:.15g}" for number in found]


def _natural(label: str) -> tuple[float, str]:
    return float(label) if label.lstrip("-").replace(".", "", 1).isdecimal() else np.inf, label
