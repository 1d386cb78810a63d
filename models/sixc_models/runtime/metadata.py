"""What a model file says about itself. It is stored as JSON in the TFLite metadata entry `sixc`."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from sixc_core.errors import DataError, NewerFormatError

FORMAT = 1
MAX_WINDOW = 1_000_000
MAX_HORIZON = 10_000
MAX_LABELS = 256
_LARGEST_LOGARITHM = 150

Floats = tuple[float, ...]
_Rows = Annotated[int, Meta(ge=1, le=MAX_WINDOW)]
_Span = Annotated[int, Meta(ge=1, le=2**62)]


class Habit(Struct, frozen=True, array_like=True):
    """How one figure of short stretches of an input, such as their median, varied in training."""

    low: float
    typical: float
    high: float
    jitter: float
    """The usual change from one stretch to the next."""


class Input(Struct, frozen=True, omit_defaults=True):
    """One input channel, and what it looked like in training."""

    name: str
    unit: str = ""
    heading: str = ""
    """Its column in the training files, such as `pump.current`."""
    hold_ns: int = 0
    """How long its last value stands in for a missing one, if that is longer than a gap."""
    resolution: float = 1e-9
    """Variation below this is rounding."""
    mean: float = 0.0
    deviation: float = 1.0
    quantiles: Floats = ()
    """At 0, 5, ..., 100 %."""
    level: Habit | None = None
    spread: Habit | None = None
    """For a waveform: of the logarithm of its standard deviation."""

    def __post_init__(self) -> None:
        if self.spread and max(map(abs, msgspec.structs.astuple(self.spread))) > _LARGEST_LOGARITHM:
            raise ValueError("an input's spread is out of range")


class Windowing(Struct, frozen=True, omit_defaults=True):
    period_ns: _Span
    max_gap_ns: _Span
    window: _Rows = 1
    hop: _Rows = 1
    """Rows from one decision to the next."""
    paced: bool = False
    """The sensors report at different moments, so only the first input's readings count as rows."""


class Features(Struct, frozen=True, omit_defaults=True):
    kinds: tuple[str, ...]
    bands: tuple[int, ...] = ()
    """The first FFT bin of each frequency band."""
    blocks: tuple[int, ...] = ()
    """The first row of each stretch of the window that `history` averages."""


class Scaling(Struct, frozen=True):
    """The network sees (feature - centre) / spread. A single number serves every feature."""

    centre: Floats = (0.0,)
    spread: Floats = (1.0,)


class Anomaly(Struct, frozen=True, tag="anomaly", tag_field="task"):
    """The network whitens a window's offset from the nearest operating mode."""

    modes: Annotated[tuple[Scaling, ...], Meta(min_length=1)]
    rarity: Floats
    """Added to the squared distance in each mode, so that a wide and rare one cannot hide a fault."""
    limit: Annotated[float, Meta(gt=0)] = 1.0
    """The distance that scores 1."""
    patience: _Rows = 1
    memory: _Rows = 1
    """The score is the level that `patience` of the last `memory` windows reached."""
    stride: _Rows = 1
    gain: float = 1.0
    """A level that half of `memory` windows this far apart also reached counts this many times."""
    usual: float = 0.0
    """The median score in training."""
    threshold: float = 1.0

    def __post_init__(self) -> None:
        if self.patience > self.memory or self.history > MAX_WINDOW:
            raise ValueError("patience, memory and stride do not fit together")

    @property
    def history(self) -> int:
        """How many earlier windows a score depends on."""
        return (self.memory - 1) * self.stride


class Classify(Struct, frozen=True, tag="classify", tag_field="task"):
    scaling: Scaling
    labels: Annotated[tuple[str, ...], Meta(min_length=2, max_length=MAX_LABELS)]
    column: str = ""
    """The column that held the labels."""
    logits: bool = True
    """False if the network's outputs are probabilities already."""
    span: tuple[int, int] | None = None
    """Where the class scores lie among the values of several output tensors."""


class Cluster(Struct, frozen=True, tag="cluster", tag_field="task"):
    scaling: Scaling
    labels: Annotated[tuple[str, ...], Meta(min_length=1, max_length=MAX_LABELS)]


class Forecast(Struct, frozen=True, tag="forecast", tag_field="task"):
    """The network gives the change of the first input from its last value."""

    scaling: Scaling
    steps: Annotated[tuple[Annotated[int, Meta(ge=1, le=MAX_HORIZON)], ...], Meta(min_length=1)]
    """The step ahead of each output. Steps in between are interpolated."""
    gains: Floats
    """What turns each output into the target's unit."""
    below: Floats
    above: Floats
    """The error band at each of `steps`, as offsets from the forecast."""


class Reconstruct(Struct, frozen=True, tag="autoencoder", tag_field="task"):
    """A wrapped autoencoder: the score is the mean squared difference between its input and output."""

    scaling: Scaling
    threshold: float


class Custom(Struct, frozen=True, tag="custom", tag_field="task"):
    """A wrapped model whose outputs become channels as they are."""

    scaling: Scaling
    names: tuple[str, ...]
    positions: tuple[int, ...]
    """Where each lies among the values of all output tensors, end to end."""


Head = Anomaly | Classify | Cluster | Forecast | Reconstruct | Custom
Task = Literal["anomaly", "classify", "cluster", "forecast", "custom"]


class Execution(Struct, frozen=True, omit_defaults=True):
    """How to run the network."""

    dense: bool = True
    """Only fully connected layers, as sixc writes them: no state, and any number of windows at once."""
    accelerated: bool = False
    """Use XNNPACK, which speeds up convolutions. The built-in kernels agree better between interpreters."""
    stateful: bool = False
    """Keep the network's variables from one window to the next. A gap always clears them."""
    feedback: tuple[tuple[int, int], ...] = ()
    """Pairs of an output tensor and the input tensor that it feeds, by position."""


class SelfTest(Struct, frozen=True):
    """What the trainer's machine made of fixed test patterns."""

    features: Floats
    outputs: Floats
    tolerance: float
    """For the outputs: kernels round differently."""


class Provenance(Struct, frozen=True, omit_defaults=True):
    sixc_version: str = ""
    method: str = ""
    files: tuple[str, ...] = ()
    rows: int = 0
    first_ns: int = 0
    last_ns: int = 0
    seed: int = 0
    figures: dict[str, float] = {}
    """Results on held-out data."""


class Metadata(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    inputs: Annotated[tuple[Input, ...], Meta(min_length=1)]
    windowing: Windowing
    features: Features
    head: Head
    execution: Execution = Execution()
    self_test: SelfTest | None = None
    training: Provenance = msgspec.field(default_factory=Provenance)


class _Versioned(Struct):
    format: int


def decode(content: bytes) -> Metadata:
    try:
        if (written := msgspec.json.decode(content, type=_Versioned).format) > FORMAT:
            raise NewerFormatError(
                f"its metadata has format {written} and this sixc reads up to {FORMAT}: upgrade sixc"
            )
        return msgspec.json.decode(content, type=Metadata)
    except msgspec.DecodeError as error:
        raise DataError(f"its metadata is not valid ({error}): train or wrap it again") from None
