"""The outputs of the network become channels as they are."""

import numpy as np

from sixc_core.data.batch import Channel
from sixc_models.runtime.head import Head, Run, Scaler
from sixc_models.runtime.metadata import HeadSpec, Metadata, Scaling
from sixc_models.runtime.windows import Matrix, Windows


class CustomSpec(HeadSpec, frozen=True, tag="custom"):
    scaling: Scaling
    names: tuple[str, ...]
    positions: tuple[int, ...]
    """Where each lies among the values of all output tensors, end to end."""


class CustomHead(Head):
    def __init__(self, spec: CustomSpec, metadata: Metadata, run: Run) -> None:
        super().__init__(metadata, run)
        self.channels = tuple(Channel(name) for name in spec.names)
        self._scale, self._positions = Scaler(spec.scaling), np.array(spec.positions)

    def decide(self, windows: Windows) -> Matrix:
        return self._run(self._scale(self.extract(windows)))[:, self._positions]


HEADS = {CustomSpec: CustomHead}
