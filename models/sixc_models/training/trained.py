"""The result of training."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path

from sixc_core.errors import StorageError
from sixc_core.runtime.folders import replacing
from sixc_models.runtime.model import Model
from sixc_models.training.export import Dense
from sixc_models.training.report import Report

Progress = Callable[[str, float], None]
"""Told what is being done, and the share of the work that is finished."""


def quietly(doing: str, done: float) -> None:
    """The `Progress` that shows nothing."""


@dataclass(frozen=True)
class Trained:
    content: bytes = field(repr=False)
    """The .tflite file."""
    original: Dense = field(repr=False)
    """The network before quantisation."""
    assess: Callable[[Model], Report] = field(repr=False)

    @cached_property
    def report(self) -> Report:
        """How good it is. This is worked out on first use, and can take as long as training did."""
        return self.assess(self.model)

    @cached_property
    def model(self) -> Model:
        return Model(self.content)

    def save(self, path: str | PathLike[str]) -> None:
        write_whole(Path(path), self.content)


def write_whole(path: Path, content: bytes) -> None:
    """Through a rename, so that an agent never sees half a model."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, 0o666) as stream:
            stream.write(content)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from None
