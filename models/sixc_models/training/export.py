"""Writes a dense network as a full-int8 TFLite file, without TensorFlow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from sixc_models.runtime import selftest
from sixc_models.runtime.container import REFERENCE, Builder, attach_metadata
from sixc_models.runtime.metadata import Metadata
from sixc_models.runtime.network import Network
from sixc_models.runtime.windows import Matrix

Range = tuple[float, float]

_HEADROOM = 1.25

# From TFLite's schema.fbs.
_FULLY_CONNECTED, _FULLY_CONNECTED_OPTIONS, _INT8_VERSION = 9, 8, 4
_INT8, _INT32 = 9, 2


class Layer(NamedTuple):
    weights: Matrix
    """One line per input, one column per unit."""
    bias: Matrix


@dataclass(frozen=True)
class Dense:
    """A float network, with ReLU between its layers."""

    layers: Sequence[Layer]

    def __call__(self, inputs: Matrix) -> Matrix:
        return self.activations(inputs)[-1]

    def activations(self, inputs: Matrix) -> list[Matrix]:
        found = [inputs]
        for n, layer in enumerate(self.layers, 1):
            sums = found[-1] @ layer.weights + layer.bias
            found.append(sums if n == len(self.layers) else np.maximum(sums, 0))
        return found

    def ranges(self, inputs: Matrix) -> list[Range]:
        """What each activation spans on these standardised inputs, with room for data that goes further."""
        reach = float(np.clip(_HEADROOM * np.abs(inputs).max(), 6, 8))
        later = self.activations(inputs.clip(-reach, reach))[1:]
        return [(-reach, reach), *((_HEADROOM * float(a.min()), _HEADROOM * float(a.max())) for a in later)]

    def quantise(self, ranges: Sequence[Range]) -> bytes:
        """The TFLite file. `ranges` are for the input and for each layer's output."""
        graph = _Graph()
        flowing, scale = graph.activation(len(self.layers[0].weights), ranges[0])
        for n, (weights, bias) in enumerate(self.layers, 1):
            # The second term keeps the bias inside int32 where a unit's weights are all near zero.
            steps = np.maximum(np.abs(weights).max(axis=0) / 127, np.abs(bias) / scale / 2**30 + 1e-9)
            operands = [
                flowing,
                graph.constant(np.rint(weights / steps).T.astype(np.int8), steps),
                graph.constant(np.rint(bias / (scale * steps)).astype("<i4"), scale * steps),
            ]
            flowing, scale = graph.activation(len(bias), ranges[n])
            graph.fully_connected(operands, flowing, relu=n < len(self.layers))
        return graph.finish()


def seal(network: bytes, metadata: Metadata) -> bytes:
    """The finished model file: the network with its metadata, self-test and checksum."""
    self_test = selftest.record(metadata, Network(network, metadata.execution))
    return attach_metadata(
        network, msgspec.json.encode(msgspec.structs.replace(metadata, self_test=self_test))
    )


def rounded(values: NDArray[Any] | Sequence[float], digits: int = 6) -> tuple[float, ...]:
    """Numbers for the metadata, where each digit takes a byte."""
    return tuple(float(f"{value:.{digits}g}") for value in values)


class _Graph:
    def __init__(self) -> None:
        self._builder = Builder(4096)
        self._buffers = [self._builder.buffer(b"")]
        self._tensors: list[int] = []
        self._operators: list[int] = []

    def activation(self, size: int, span: Range) -> tuple[int, float]:
        low, high = min(span[0], 0.0), max(span[1], 0.0)
        scale = float(np.float32(max(high - low, 0.01) / 255))
        zero = int(np.clip(round(-128 - low / scale), -128, 127))
        return self._tensor((1, size), _INT8, 0, np.array([scale]), zero), scale

    def constant(self, values: NDArray[Any], scales: Matrix) -> int:
        self._buffers.append(self._builder.buffer(values.tobytes()))
        kind = _INT8 if values.dtype == np.int8 else _INT32
        return self._tensor(values.shape, kind, len(self._buffers) - 1, scales, 0)

    def fully_connected(self, operands: list[int], result: int, *, relu: bool) -> None:
        table = self._builder.table
        self._operators.append(
            table(
                (1, REFERENCE, self._vector(operands)),
                (2, REFERENCE, self._vector([result])),
                (3, "Uint8", _FULLY_CONNECTED_OPTIONS),
                (4, REFERENCE, table((0, "Int8", relu))),
            )
        )

    def finish(self) -> bytes:
        table, tables = self._builder.table, self._builder.tables
        graph = table(
            (0, REFERENCE, tables(self._tensors)),
            (1, REFERENCE, self._vector([0])),
            (2, REFERENCE, self._vector([len(self._tensors) - 1])),
            (3, REFERENCE, tables(self._operators)),
        )
        code = table(
            (0, "Int8", _FULLY_CONNECTED), (2, "Int32", _INT8_VERSION), (3, "Int32", _FULLY_CONNECTED)
        )
        model = table(
            (0, "Uint32", 3),
            (1, REFERENCE, tables([code])),
            (2, REFERENCE, tables([graph])),
            (4, REFERENCE, tables(self._buffers)),
        )
        return self._builder.finish(model)

    def _tensor(self, shape: Sequence[int], kind: int, buffer: int, scales: Matrix, zero: int) -> int:
        quantisation = self._builder.table(
            (2, REFERENCE, self._vector(scales, "<f4")),
            (3, REFERENCE, self._vector([zero] * len(scales), "<i8")),
        )
        self._tensors.append(
            self._builder.table(
                (0, REFERENCE, self._vector(shape)),
                (1, "Int8", kind),
                (2, "Uint32", buffer),
                (3, REFERENCE, self._builder.CreateString(f"t{len(self._tensors)}")),
                (4, REFERENCE, quantisation),
            )
        )
        return len(self._tensors) - 1

    def _vector(self, values: Sequence[int] | Matrix, dtype: str = "<i4") -> int:
        return int(self._builder.CreateNumpyVector(np.asarray(values, dtype)))
