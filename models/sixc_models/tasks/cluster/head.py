"""From features to the likeliest state."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from sixc_core.data.batch import Channel
from sixc_models.runtime.head import Head, Run, Scaler, class_probabilities
from sixc_models.runtime.metadata import MAX_LABELS, HeadSpec, Metadata, Scaling
from sixc_models.runtime.windows import Matrix, Rows, Windows


class ClusterSpec(HeadSpec, frozen=True, tag="cluster"):
    scaling: Scaling
    labels: Annotated[tuple[str, ...], Meta(min_length=1, max_length=MAX_LABELS)]


class ClusterHead(Head):
    numbers_anew = True

    def __init__(self, spec: ClusterSpec, metadata: Metadata, run: Run) -> None:
        super().__init__(metadata, run)
        self.channels = (Channel("state", kind="state", labels=spec.labels),)
        self._scale = Scaler(spec.scaling)

    def states(self, features: Matrix) -> Rows:
        return np.asarray(class_probabilities(self._run(self._scale(features))).argmax(1))

    def decide(self, windows: Windows) -> Matrix:
        return self.states(self.extract(windows))[:, None].astype(np.float64)

    def example_condition(self) -> str:
        return f"mode.state == {len(self.channels[0].labels) - 1}"


HEADS = {ClusterSpec: ClusterHead}
