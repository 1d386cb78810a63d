"""What a model file says about itself. It is stored as JSON in the TFLite metadata entry `sixc`."""

from functools import cache, reduce
from operator import or_
from typing import Annotated, Any, cast

import msgspec
from msgspec import Meta, Struct

from sixc_core.errors import DataError, NewerFormatError
from sixc_models.catalogue import TASKS

FORMAT = 1
MAX_WINDOW = 1_000_000
MAX_LABELS = 256
_LARGEST_LOGARITHM = 150

Floats = tuple[float, ...]
RowCount = Annotated[int, Meta(ge=1, le=MAX_WINDOW)]
_Span = Annotated[int, Meta(ge=1, le=2**62)]


class Baseline(Struct, frozen=True, array_like=True):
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
    level: Baseline | None = None
    spread: Baseline | None = None
    """For a waveform: of the logarithm of its standard deviation."""

    def __post_init__(self) -> None:
        if self.spread and max(map(abs, msgspec.structs.astuple(self.spread))) > _LARGEST_LOGARITHM:
            raise ValueError("an input's spread is out of range")


class Windowing(Struct, frozen=True, omit_defaults=True):
    period_ns: _Span
    max_gap_ns: _Span
    window: RowCount = 1
    hop: RowCount = 1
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


class HeadSpec(Struct, frozen=True, tag_field="task"):
    """What a file stores of its head. Each task has its own kinds, told apart by their tag."""

    @property
    def task(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def history(self) -> int:
        """How many earlier windows a decision depends on."""
        return 0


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
    head: HeadSpec
    execution: Execution = Execution()
    self_test: SelfTest | None = None
    training: Provenance = msgspec.field(default_factory=Provenance)


class _Versioned(Struct):
    format: int


@cache
def _with_every_head() -> Any:
    specs = reduce(or_, (spec for task in TASKS.values() for spec in task.load("head").HEADS))
    return msgspec.defstruct("Metadata", [("head", specs)], bases=(Metadata,), kw_only=True)


def decode(content: bytes) -> Metadata:
    try:
        if (written := msgspec.json.decode(content, type=_Versioned).format) > FORMAT:
            raise NewerFormatError(
                f"its metadata has format {written} and this sixc reads up to {FORMAT}: upgrade sixc"
            )
        return cast(Metadata, msgspec.json.decode(content, type=_with_every_head()))
    except msgspec.DecodeError as error:
        raise DataError(f"its metadata is not valid ({error}): train or wrap it again") from None
