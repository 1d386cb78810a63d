"""From recordings to int8 models. scikit-learn is imported only by the tasks that need it."""

from collections.abc import Callable

from sixc_models.catalogue import TRAINABLE
from sixc_models.recordings.read_options import ReadOptions
from sixc_models.recordings.recording import Recording, read_recording
from sixc_models.training.predictions import predict
from sixc_models.training.procedure import evaluate, procedure_of
from sixc_models.training.report import Report
from sixc_models.training.trained import Trained
from sixc_models.training.wrapping import Wrapping, wrap

__all__ = [
    "ReadOptions",
    "Recording",
    "Report",
    "Trained",
    "Wrapping",
    "evaluate",
    "predict",
    "read_recording",
    "wrap",
]
_TRAINERS = {f"train_{task}": task for task in TRAINABLE}
__all__ += _TRAINERS


def __getattr__(name: str) -> Callable[..., Trained]:
    """`train_anomaly` and the like. The tasks build on this package, so it cannot import them first."""
    if name not in _TRAINERS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return procedure_of(_TRAINERS[name]).train
