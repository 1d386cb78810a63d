"""Makes a sixc model of any TFLite file, by saying what it reads and what its outputs mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sixc_core.data.durations import SECOND
from sixc_core.data.names import channel_name
from sixc_core.errors import ConfigError
from sixc_core.version import VERSION
from sixc_models.catalogue import TASKS
from sixc_models.runtime import metadata as meta
from sixc_models.runtime.container import read_metadata
from sixc_models.runtime.model import Model
from sixc_models.runtime.network import Network
from sixc_models.runtime.probe import probe
from sixc_models.training.export import seal

_ACCELERATED_BYTES = 32_000


@dataclass(frozen=True, kw_only=True)
class Wrapping:
    """Each field is an option of `sixc model wrap`."""

    inputs: Sequence[str]
    rate_hz: float = 1.0
    window: int | None = None
    hop: int | None = None
    layout: Literal["rows", "channels"] | None = None
    """`rows` is [window, inputs], as in Keras; `channels` is [inputs, window], as in PyTorch."""
    mean: Sequence[float] = ()
    std: Sequence[float] = ()
    labels: Sequence[str] = ()
    threshold: float | None = None
    outputs: Sequence[str] = ()
    stateful: bool = False
    feedback: Sequence[tuple[int, int]] = ()
    """Pairs of an output tensor and the input tensor that it feeds, counted from 0."""


def wrap(content: bytes, wrapping: Wrapping) -> Model:
    """The result's `content` is the file to save. The network itself stays as it is."""
    read_metadata(content)
    probe(content)
    _check_feedback(Network(content, meta.Execution(dense=False)), wrapping.feedback)
    network = Network(content, meta.Execution(dense=False, feedback=tuple(wrapping.feedback)))
    names = [channel_name(name) for name in wrapping.inputs]
    if not names or len(set(names)) < len(names):
        raise ConfigError("--inputs needs the name of each channel that the model reads, once, such as x,y,z")
    windowing = _windowing(network, wrapping)
    layout = wrapping.layout or _layout(network, len(names), windowing.window)
    mean, std = _per_input(wrapping.mean, "mean", 0.0, names), _per_input(wrapping.std, "std", 1.0, names)
    if min(std) <= 0:
        raise ConfigError("--std must be above zero")
    spread_out = np.tile if layout == "rows" else np.repeat
    scaling = meta.Scaling(
        *(
            each[:1] if len(set(each)) == 1 else tuple(spread_out(each, windowing.window).tolist())
            for each in (mean, std)
        )
    )
    metadata = meta.Metadata(
        inputs=tuple(
            meta.Input(name, mean=m, deviation=s) for name, m, s in zip(names, mean, std, strict=True)
        ),
        windowing=windowing,
        features=meta.Features((layout,)),
        head=_head(network, scaling, wrapping),
        execution=meta.Execution(
            False, len(content) > _ACCELERATED_BYTES, wrapping.stateful, tuple(wrapping.feedback)
        ),
        training=meta.Provenance(VERSION, "wrapped"),
    )
    return Model(seal(content, metadata))


def _check_feedback(network: Network, feedback: Sequence[tuple[int, int]]) -> None:
    for source, target in feedback:
        exists = 0 <= source < len(network.outputs) and 0 <= target < len(network.inputs)
        if not exists or network.outputs[source].size != network.inputs[target].size:
            raise ConfigError(
                f"--feedback {source}:{target} needs an output and an input of one size, counted from 0 "
                "in the order of `sixc model show`"
            )
    if len(feedback) >= min(len(network.inputs), len(network.outputs)):
        raise ConfigError("--feedback must leave one input for the readings and one output for the result")


def _windowing(network: Network, wrapping: Wrapping) -> meta.Windowing:
    count = len(wrapping.inputs)
    window = network.input_size // count if wrapping.window is None else wrapping.window
    if window * count != network.input_size or window > meta.MAX_WINDOW:
        raise ConfigError(
            f"the model takes {network.input_size:,} values ({', '.join(map(str, network.inputs))}), but "
            f"{count} inputs in a window of {window:,} rows give {count * window:,}: "
            "change --inputs or --window"
        )
    if not 1e-7 <= wrapping.rate_hz <= 1e7:
        raise ConfigError(
            f"--rate {wrapping.rate_hz:g} is out of range: give the rows per second, such as 50"
        )
    usual = max(1, window // 2) if wrapping.rate_hz >= 10 else 1
    if wrapping.stateful or wrapping.feedback:  # a network that remembers must see each row once
        usual = window
    if not 1 <= (hop := usual if wrapping.hop is None else wrapping.hop) <= meta.MAX_WINDOW:
        raise ConfigError(f"--hop {hop} is out of range: it counts the rows from one decision to the next")
    period_ns = round(SECOND / wrapping.rate_hz)
    return meta.Windowing(period_ns, 5 * period_ns, window, hop)


def _layout(network: Network, count: int, window: int) -> Literal["rows", "channels"]:
    shape = [length for length in network.inputs[0].shape if length > 1]
    if len(network.inputs) == count > 1 and all(tensor.size == window for tensor in network.inputs):
        return "channels"
    if 1 in (count, window) or (len(shape) > 1 and shape[-1] == count):
        return "rows"
    if len(shape) > 1 and shape[0] == count:
        return "channels"
    raise ConfigError(
        f"the input {network.inputs[0]} does not show how the values are ordered: say --layout rows "
        "(x0,y0,x1,y1,...) or --layout channels (x0,x1,...,y0,y1,...)"
    )


def _per_input(
    given: Sequence[float], option: str, default: float, names: Sequence[str]
) -> tuple[float, ...]:
    if len(given) not in (0, 1, len(names)) or not np.isfinite(given).all():
        raise ConfigError(f"--{option} needs one number, or one for each of the {len(names)} inputs")
    return tuple(np.broadcast_to(given or default, len(names)).astype(float).tolist())


def _head(network: Network, scaling: meta.Scaling, wrapping: Wrapping) -> meta.HeadSpec:
    given = {task: getattr(wrapping, task.wrap_option) for task in TASKS.values() if task.wrap_option}
    chosen = [task for task, value in given.items() if value or value == 0]
    if len(chosen) > 1:
        raise ConfigError(f"give only one of {' and '.join('--' + task.wrap_option for task in chosen)}")
    task = chosen[0] if chosen else TASKS["custom"]
    spec: meta.HeadSpec = task.load("training").wrap_head(network, scaling, given[task])
    return spec
