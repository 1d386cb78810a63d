"""Features and int8 inference, on NumPy and the TFLite interpreter alone. Training is in `.training`."""

from sixc_models.runtime.model import Model, Prediction
from sixc_models.runtime.stream import Stream

__all__ = ["Model", "Prediction", "Stream"]
