"""What a model file says about itself. The interpreter, which a bad file can crash, never sees it here."""

from dataclasses import dataclass

from sixc_core.data.batch import MAX_CHANNELS
from sixc_core.data.durations import SECOND
from sixc_core.errors import DataError
from sixc_models.runtime.container import read_metadata
from sixc_models.runtime.metadata import Metadata, decode


@dataclass(slots=True)
class ModelInput:
    name: str
    unit: str
    heading: str
    """Its column in the training data, such as `pump.current`."""
    lowest: float | None
    highest: float | None
    """Both in training."""


@dataclass(slots=True)
class ModelSummary:
    task: str
    inputs: list[ModelInput]
    period_s: float
    window: int
    hop: int
    """Rows from one decision to the next."""
    patience: int
    """How many windows must look odd for an alarm."""
    labels: list[str]
    method: str
    sixc_version: str
    files: list[str]
    rows: int
    figures: dict[str, float]
    """Results on held-out data."""

    @property
    def decides_every_s(self) -> float:
        return self.period_s * self.hop


def metadata_of(content: bytes) -> Metadata:
    """Raises DataError for a file that is damaged, or not a sixc model."""
    if (written := read_metadata(content)) is None:
        raise DataError("it does not say which channels it reads: add that with `sixc model wrap`")
    metadata = decode(written)
    if len(metadata.inputs) > MAX_CHANNELS:
        raise DataError(f"it reads more than {MAX_CHANNELS} channels, the most that a device has")
    return metadata


def summarise(metadata: Metadata) -> ModelSummary:
    head, windowing, training = metadata.head, metadata.windowing, metadata.training
    return ModelSummary(
        task=head.task,
        inputs=[
            ModelInput(
                each.name,
                each.unit,
                each.heading,
                min(each.quantiles, default=None),
                max(each.quantiles, default=None),
            )
            for each in metadata.inputs
        ],
        period_s=windowing.period_ns / SECOND,
        window=windowing.window,
        hop=windowing.hop,
        patience=getattr(head, "patience", 1),
        labels=list(getattr(head, "labels", ())),
        method=training.method,
        sixc_version=training.sixc_version,
        files=list(training.files),
        rows=training.rows,
        figures=training.figures,
    )
