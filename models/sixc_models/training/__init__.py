"""From recordings to int8 models. scikit-learn is imported only by the tasks that need it."""

from sixc_models.recordings.read_options import ReadOptions
from sixc_models.recordings.recording import Recording, read_recording
from sixc_models.training.anomaly import train_anomaly
from sixc_models.training.classify import train_classify
from sixc_models.training.cluster import train_cluster
from sixc_models.training.evaluation import evaluate
from sixc_models.training.forecast import train_forecast
from sixc_models.training.predictions import predict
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
    "train_anomaly",
    "train_classify",
    "train_cluster",
    "train_forecast",
    "wrap",
]
