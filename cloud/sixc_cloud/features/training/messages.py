"""What the cloud and its training process say to each other."""

from typing import Literal

import msgspec

from sixc_cloud.features.training.records import Recipe


class TrainingJob(msgspec.Struct, frozen=True):
    """One device's model."""

    database_url: str
    device_id: int
    title: str
    recipe: Recipe
    start: int
    end: int
    most_values: int
    models: list[str]
    """The device's, whose results are no inputs."""
    incumbent: str | None
    """For a retraining: the digest of the model to beat."""
    present_channels: list[str]
    """What the model in charge reads, if it has the same task."""


class Progressed(msgspec.Struct, frozen=True, tag=True):
    doing: str
    share: float


class Outcome(msgspec.Struct, frozen=True, tag=True):
    state: Literal["done", "kept", "failed"]
    reason: str
    notes: list[str] = []
    recipe: Recipe = Recipe()
    content: bytes = b""
    report_html: str = ""
    channels: list[str] = []
