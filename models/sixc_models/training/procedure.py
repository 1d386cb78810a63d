"""What a task's `training` module offers, under the name `PROCEDURE`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from sixc_models.catalogue import TRAINABLE
from sixc_models.runtime.model import Model
from sixc_models.training.dataset import Dataset
from sixc_models.training.report import Report
from sixc_models.training.trained import Trained


class Comparison(NamedTuple):
    better: bool
    reason: str


@dataclass(frozen=True, kw_only=True)
class Procedure:
    evaluate: Callable[[Model, Dataset, str | None], Report]
    """It also gets the column that holds the truth, if the user named one."""
    train: Callable[..., Trained]
    """It takes recordings, and as keywords `window`, `seed`, `progress` and the task's settings."""
    compare: Callable[..., Comparison]
    """It gets the new and the old model, a line of each one's decisions, and the `Evidence`."""
    compared_column: int = 0
    """Which of the model's columns those decisions are."""
    retraining: Callable[[Model], dict[str, Any] | None] = lambda model: {}
    """The keywords that give a successor to this model. None if it can have none."""


def procedure_of(task: str) -> Procedure:
    procedure: Procedure = TRAINABLE[task].load("training").PROCEDURE
    return procedure
