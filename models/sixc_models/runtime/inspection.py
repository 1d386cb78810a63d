"""`show` and `bench`: what a TFLite file is and how fast it runs, whether sixc made it or not."""

import json
import time
from collections.abc import Callable

import numpy as np

from sixc_core.data.batch import Channel
from sixc_core.data.durations import SECOND, spell
from sixc_core.data.names import owner_of
from sixc_models.runtime.container import read_metadata
from sixc_models.runtime.head import Head
from sixc_models.runtime.metadata import Execution
from sixc_models.runtime.model import Model
from sixc_models.runtime.network import Network, Tensor, runtime
from sixc_models.runtime.probe import probe
from sixc_models.runtime.selftest import pattern, pattern_rows

Facts = list[tuple[str, str]]

_LISTED = 24


def describe(content: bytes) -> Facts:
    model = _open(content)
    network = Network(content, Execution(dense=False))
    tensors = [("tensor in", _tensor(each)) for each in network.inputs]
    tensors += [("tensor out", _tensor(each)) for each in network.outputs]
    tensors.append(("size", f"{len(content):,} bytes"))
    if model is None:
        return [*tensors, ("task", "none yet: attach inputs and outputs with `sixc model wrap`")]
    model.self_test()
    return [*_purpose(model), *tensors, *_origin(model), ("self-test", "passed")]


def measure(content: bytes, seconds: float = 0.5) -> Facts:
    model = _open(content)
    network = Network(
        content, model.metadata.execution if model else Execution(dense=False, accelerated=True)
    )
    values = pattern(network.input_size)[None]
    facts = [
        ("interpreter", runtime().__package__),
        ("network", _timed(lambda: network.run(values), seconds)[1]),
    ]
    if model is None:
        return facts
    stream, hop = model.stream(), model.metadata.windowing.hop
    rows = pattern_rows(model.metadata, max(model.window, hop))
    stream.push(np.zeros(rows.shape[1], np.int64), rows)
    times, next_rows = np.zeros(hop, np.int64), rows[:, :hop]
    median_s, timing = _timed(lambda: stream.push(times, next_rows), seconds)
    load = 100 * median_s * SECOND / (hop * model.period_ns)
    return [*facts, ("rows to decision", timing), ("load", f"{load:.2g} % of one core at the model's rate")]


def example_config(model: Model, file: str) -> str:
    """What to put in device.toml."""
    first, condition = model.outputs[0], model.head(Head).example_condition()
    name = owner_of(condition)
    rule = f'[rules.{name}_alert]\nwhen = "{condition}"\n'
    if first.threshold is not None:
        rule += f'clear = "{name}.score < {0.8 * first.threshold:.3g}"\n'
    source = f'file = {json.dumps(file)}\nsensor = "..."  # the sensor that gives its inputs'
    return f'[models.{name}]\n{source}\n\n{rule}alert = "warning"'


def _open(content: bytes) -> Model | None:
    if read_metadata(content) is not None:
        return Model(content)
    probe(content)
    return None


def _purpose(model: Model) -> Facts:
    metadata, period_s = model.metadata, model.period_ns / SECOND
    facts: Facts = [("task", model.task)]
    for each in metadata.inputs:
        seen = f", {each.quantiles[0]:.5g} to {each.quantiles[-1]:.5g} in training" if each.quantiles else ""
        facts.append(("input", each.name + (f" ({each.unit})" if each.unit else "") + seen))
    facts += [
        ("rate", f"{1 / period_s:.4g} Hz" if period_s < 1 else f"a row every {spell(period_s)}"),
        (
            "window",
            f"{model.window:,} rows, with a decision every {spell(period_s * metadata.windowing.hop)}",
        ),
        ("features", ", ".join(metadata.features.kinds)),
        *(("output", _output(channel)) for channel in model.outputs[:_LISTED]),
    ]
    if len(model.outputs) > _LISTED:
        facts.append(("output", f"and {len(model.outputs) - _LISTED} more"))
    return facts + model.head(Head).facts()


def _origin(model: Model) -> Facts:
    training = model.metadata.training
    facts = [("method", f"{training.method}, by sixc {training.sixc_version}")]
    if training.rows:
        facts.append(("trained on", f"{training.rows:,} rows of {', '.join(training.files)}"))
    return facts + [("held out", f"{name} {value:.4g}") for name, value in training.figures.items()]


def _output(channel: Channel) -> str:
    if channel.threshold is not None:
        return f"{channel.name}, threshold {channel.threshold:g}"
    labels = ", ".join(
        label if label == str(n) else f"{n} = {label}" for n, label in enumerate(channel.labels)
    )
    return f"{channel.name}: {labels}" if labels else channel.name


def _tensor(tensor: Tensor) -> str:
    scaling = f", scale {tensor.scale:.4g}, zero point {tensor.zero:g}" if tensor.integer else ""
    return f"{tensor}{scaling} ({tensor.name})"


def _timed(call: Callable[[], object], seconds: float) -> tuple[float, str]:
    durations: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(durations) < 5:
        call()
        durations.append(time.perf_counter() - start)
    median, slow = np.quantile(durations, (0.5, 0.99))
    summary = f"{median * 1e6:,.1f} µs median, {slow * 1e6:,.1f} µs p99, over {len(durations):,} runs"
    return float(median), summary
