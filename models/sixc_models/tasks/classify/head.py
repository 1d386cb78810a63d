"""From features to the probability of each class."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from sixc_core.data.batch import Batch, Channel
from sixc_models.runtime.head import Columns, Head, Run, Scaler, class_probabilities
from sixc_models.runtime.metadata import MAX_LABELS, HeadSpec, Metadata, Scaling
from sixc_models.runtime.windows import Flags, Matrix, Windows


class ClassifySpec(HeadSpec, frozen=True, tag="classify"):
    scaling: Scaling
    labels: Annotated[tuple[str, ...], Meta(min_length=2, max_length=MAX_LABELS)]
    column: str = ""
    """The column that held the labels."""
    logits: bool = True
    """False if the network's outputs are probabilities already."""
    span: tuple[int, int] | None = None
    """Where the class scores lie among the values of several output tensors."""


class ClassifyHead(Head):
    def __init__(self, spec: ClassifySpec, metadata: Metadata, run: Run) -> None:
        super().__init__(metadata, run)
        self.channels = Channel("label", kind="state", labels=spec.labels), Channel("confidence")
        self._scale, self._logits, self.label_column = Scaler(spec.scaling), spec.logits, spec.column
        self._labels, self._span = spec.labels, slice(*spec.span or (None,))

    @property
    def columns(self) -> tuple[str, ...]:
        return ("label", "confidence", *(f"p_{label}" for label in self._labels))

    def probabilities(self, features: Matrix) -> Matrix:
        outputs = self._run(self._scale(features))[:, self._span]
        if self._logits:
            return class_probabilities(outputs)
        return np.hstack([1 - outputs, outputs]) if outputs.shape[1] == 1 else outputs

    def decide(self, windows: Windows) -> Matrix:
        probabilities = self.probabilities(self.extract(windows))
        best = np.array([probabilities.argmax(1), np.maximum.reduce(probabilities, 1)])
        return np.concatenate([best.T, probabilities], axis=1)

    def summarise(self, decisions: Matrix) -> Matrix:
        return decisions[:, :2]

    def tabulate(self, lines: Matrix, *, detail: bool) -> list[Columns]:
        shown = slice(1, None if detail else 2)
        return [
            Columns(["label"], lines[:1], labels=self._labels),
            Columns(self.columns[shown], lines[shown], 4),
        ]

    def example_condition(self) -> str:
        return f"activity.label == {len(self._labels) - 1}"

    @staticmethod
    def agrees(ours: Batch, theirs: Batch) -> Flags:
        """As text, since two models may number their classes differently."""
        words = [
            np.take(each.layout.channels[0].labels, each.values[0].astype(int)) for each in (ours, theirs)
        ]
        return np.asarray(words[0] == words[1])


HEADS = {ClassifySpec: ClassifyHead}
