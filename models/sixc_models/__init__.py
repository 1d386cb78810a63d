"""Features and int8 inference, on NumPy and the TFLite interpreter alone. Training is in `.training`."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Model", "Prediction", "Stream"]

if TYPE_CHECKING:
    from sixc_models.runtime.model import Model, Prediction
    from sixc_models.runtime.stream import Stream
else:

    def __getattr__(name: str) -> type:
        """On first use, so that the command line reads the catalogue without loading NumPy."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("sixc_models.runtime.model"), name)
