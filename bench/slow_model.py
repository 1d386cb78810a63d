"""A real network that keeps the interpreter busy for as long as is wanted."""

import time

import numpy as np
from msgspec.structs import replace

from sixc_models import Model
from sixc_models.runtime.metadata import Execution
from sixc_models.runtime.network import Network
from sixc_models.training import Wrapping, wrap
from sixc_models.training.export import _Graph, seal

# XNNPACK would make a copy of the shared weights for each layer.
_EXECUTION = Execution(dense=False, accelerated=False)
_WIDTH = 2048
_TRIED_LAYERS = 50


def slow_model(seconds: float) -> tuple[Model, float]:
    """It reads `x` once a second. Gives the processor time that one run really takes too."""
    content = _network(round(_TRIED_LAYERS * seconds / _run_s(_network(_TRIED_LAYERS))))
    # Wrapping also tries XNNPACK, so a small network stands in.
    metadata = wrap(_network(0), Wrapping(inputs=["x"], outputs=["value"])).metadata
    return Model(seal(content, replace(metadata, execution=_EXECUTION))), _run_s(content)


def _run_s(content: bytes) -> float:
    network = Network(content, _EXECUTION)
    network.run(np.zeros((1, 1)))
    began = time.thread_time()
    network.run(np.zeros((1, 1)))
    return time.thread_time() - began


def _network(layers: int) -> bytes:
    """The layers share their weights, so that the file stays small."""
    graph = _Graph()
    flowing, scale = graph.activation(1, (-1, 1))

    def weights(inputs: int, units: int) -> list[int]:
        steps = np.full(units, 1 / 127 / inputs)
        return [
            graph.constant(np.ones((units, inputs), np.int8), steps),
            graph.constant(np.zeros(units, "<i4"), scale * steps),
        ]

    shared = weights(_WIDTH, _WIDTH)
    for units, constants in [
        (_WIDTH, weights(1, _WIDTH)),
        *[(_WIDTH, shared)] * layers,
        (1, weights(_WIDTH, 1)),
    ]:
        result, _ = graph.activation(units, (-1, 1))
        graph.fully_connected([flowing, *constants], result, relu=False)
        flowing = result
    return graph.finish()
