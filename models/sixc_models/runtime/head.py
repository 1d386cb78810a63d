"""The way from features through the network to a decision. Each task has a head of its own."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sixc_core.data.batch import Batch, Channel
from sixc_models.catalogue import TASKS
from sixc_models.runtime.features import Extractor
from sixc_models.runtime.metadata import Metadata, Scaling
from sixc_models.runtime.windows import Flags, Matrix, Windows

Run = Callable[[Matrix], Matrix]
"""The network: the interpreter, or in training its float original."""

_TOLERANCE = 0.1


class Columns(NamedTuple):
    """Neighbouring columns of a CSV file that are written alike."""

    names: Sequence[str]
    lines: Matrix
    decimals: int | None = None
    labels: tuple[str, ...] = ()


class Head:
    channels: tuple[Channel, ...]
    """What a device reports."""
    undecided: Sequence[int] = ()
    """Which of the latest `decide`'s windows came too soon after a gap to count."""
    numbers_anew = False
    """Each training numbers its labels in its own way, so two models' decisions must be paired up."""

    def __init__(self, metadata: Metadata, run: Run) -> None:
        self._inputs, self._run = metadata.inputs, run
        self.extract = Extractor(metadata.features, metadata.inputs, metadata.windowing)

    @property
    def columns(self) -> tuple[str, ...]:
        """What `decide` gives."""
        return tuple(channel.name for channel in self.channels)

    def decide(self, windows: Windows) -> Matrix:
        raise NotImplementedError

    def summarise(self, decisions: Matrix) -> Matrix:
        """From `columns` to `channels`."""
        return decisions

    def restart(self) -> None:
        """Forget what came before a gap."""

    def causes(self) -> list[str]:
        """The inputs behind the latest decision, strongest first."""
        return []

    def tabulate(self, lines: Matrix, *, detail: bool) -> list[Columns]:
        """What `sixc model predict` writes, given a line for each of `columns`."""
        return [Columns(self.columns, lines, labels=self.channels[0].labels)]

    def facts(self) -> list[tuple[str, str]]:
        """Further lines for `sixc model show`."""
        return []

    def example_condition(self) -> str:
        """For the rule that training suggests. It begins with a name for the model."""
        return f"own.{self.channels[0].name} > 0.5"

    @staticmethod
    def agrees(ours: Batch, theirs: Batch) -> Flags:
        """Which decisions of a model in shadow match those of the one in charge."""
        if ours.layout.names != theirs.layout.names:
            return np.zeros(len(ours), bool)
        return np.asarray(np.isclose(ours.values, theirs.values, rtol=_TOLERANCE).all(axis=0))


def make_head(metadata: Metadata, run: Run) -> Head:
    spec = metadata.head
    head: Head = TASKS[spec.task].load("head").HEADS[type(spec)](spec, metadata, run)
    return head


class Scaler:
    def __init__(self, scaling: Scaling) -> None:
        self._centre, self._spread = np.array(scaling.centre), np.array(scaling.spread)

    def __call__(self, features: Matrix) -> Matrix:
        return np.asarray((features - self._centre) / self._spread)


def class_probabilities(logits: Matrix) -> Matrix:
    """A single logit stands for the second of two classes."""
    if logits.shape[1] == 1:
        logits = np.concatenate([0 * logits, logits], axis=1)
    odds = np.exp(logits - np.maximum.reduce(logits, 1, keepdims=True))
    return np.asarray(odds / np.add.reduce(odds, 1, keepdims=True))
