"""The TFLite interpreter with floats at both ends: scaling, clipping and recurrent state."""

from functools import cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sixc_core.errors import DataError, SixcError
from sixc_models.runtime.metadata import Execution
from sixc_models.runtime.windows import Matrix

_BULK_WINDOWS = 64


class Tensor:
    """An input or output of the network."""

    def __init__(self, details: dict[str, Any], block: int) -> None:
        self.name: str = details["name"]
        self.index: int = details["index"]
        self.shape = tuple(int(length) for length in details["shape"])
        self.size = prod(self.shape) // block
        self.dtype: np.dtype[Any] = np.dtype(details["dtype"])
        self.integer = self.dtype.kind in "iu"
        scale, zero = details["quantization"]
        self.scale, self.zero = (float(scale) or 1.0, float(zero)) if self.integer else (1.0, 0.0)
        limits = np.iinfo(self.dtype) if self.integer else np.finfo(np.float32)
        self.lowest, self.highest = float(limits.min), float(limits.max)
        # As arrays: on one window, NumPy takes longer to convert a Python number than to compute with it.
        self._scale, self._zero = np.array(self.scale), np.array(self.zero)
        self._lowest, self._highest = np.array(self.lowest), np.array(self.highest)

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"

    def encode(self, values: Matrix) -> tuple[NDArray[Any], int]:
        """One tensor per line, and how many values did not fit. A cast without clipping would wrap."""
        levels = np.rint(values / self._scale + self._zero) if self.integer else values
        clipped = np.fmin(np.fmax(levels, self._lowest), self._highest)
        return clipped.astype(self.dtype).reshape(-1, *self.shape), int(np.count_nonzero(clipped != levels))

    def decode(self, tensors: list[NDArray[Any]]) -> Matrix:
        levels = np.array(tensors, np.float64).reshape(-1, self.size)
        levels -= self._zero
        levels *= self._scale
        return levels


class Network:
    """Takes one window at a time, or with `bulk` always a full block, so that a result never depends on how
    the windows were batched."""

    def __init__(self, content: bytes, execution: Execution, *, bulk: bool = False) -> None:
        self._block = _BULK_WINDOWS if bulk and execution.dense else 1
        self._interpreter = _start(content, self._block, accelerated=execution.accelerated)
        inputs = [Tensor(details, self._block) for details in self._interpreter.get_input_details()]
        outputs = [Tensor(details, self._block) for details in self._interpreter.get_output_details()]
        self._feedback = [(outputs[source], inputs[target]) for source, target in execution.feedback]
        self.inputs = [tensor for tensor in inputs if all(tensor is not to for _, to in self._feedback)]
        self.outputs = [tensor for tensor in outputs if all(tensor is not by for by, _ in self._feedback)]
        self.input_size = sum(tensor.size for tensor in self.inputs)
        self.output_size = sum(tensor.size for tensor in self.outputs)
        self.clipped = 0
        """How many input values of the latest `run` lay outside the range of their type."""
        self.invocations = 0
        self._forgets = not (execution.dense or execution.stateful or execution.feedback)
        self._plain = len(inputs) == len(outputs) == 1
        self.reset()

    def reset(self) -> None:
        self._interpreter.reset_all_variables()
        self._state = [np.zeros((1, target.size)) for _, target in self._feedback]

    def run(self, values: Matrix) -> Matrix:
        """Several input or output tensors lie end to end in a line."""
        try:
            return self._run_plain(values) if self._plain else self._run_several(values)
        except RuntimeError as error:
            raise _cannot_run(error) from None

    def _run_plain(self, values: Matrix) -> Matrix:
        source, result, interpreter = self.inputs[0], self.outputs[0], self._interpreter
        count = len(values)
        if spare := -count % self._block:
            values = np.concatenate([values, np.zeros((spare, values.shape[1]))])
        tensors, self.clipped = source.encode(values)
        results = []
        for number in range(len(tensors)):  # iterating over an array ends in an exception, which is slow
            if self._forgets:
                interpreter.reset_all_variables()
            interpreter.set_tensor(source.index, tensors[number])
            interpreter.invoke()
            self.invocations += 1
            results.append(interpreter.get_tensor(result.index))
        decoded = result.decode(results)
        return decoded[:count] if spare else decoded

    def _run_several(self, values: Matrix) -> Matrix:
        interpreter, self.clipped = self._interpreter, 0
        edges = np.cumsum([tensor.size for tensor in self.inputs[:-1]], dtype=int)
        targets = self.inputs + [target for _, target in self._feedback]
        results = np.empty((len(values), self.output_size))
        for line, result in zip(values, results, strict=True):
            if self._forgets:
                self.reset()
            for target, part in zip(targets, [*np.split(line[None], edges, 1), *self._state], strict=True):
                tensors, clipped = target.encode(part)
                interpreter.set_tensor(target.index, tensors[0])
                self.clipped += clipped
            interpreter.invoke()
            self.invocations += 1
            self._state = [self._read(source) for source, _ in self._feedback]
            result[:] = np.hstack([self._read(tensor) for tensor in self.outputs])
        return results

    def _read(self, tensor: Tensor) -> Matrix:
        return tensor.decode([self._interpreter.get_tensor(tensor.index)])


@cache
def runtime() -> Any:
    """The interpreter's module: LiteRT, or on 32-bit Arm its predecessor."""
    try:
        from ai_edge_litert import interpreter
    except ImportError:
        try:
            from tflite_runtime import interpreter
        except ImportError:
            raise SixcError(
                "models need a TFLite interpreter: `pip install ai-edge-litert`, or on 32-bit Arm "
                "with Python 3.11 `pip install tflite-runtime 'numpy<2'`"
            ) from None
        if not np.__version__.startswith("1."):
            raise SixcError(
                f"tflite-runtime cannot work with NumPy {np.__version__}: `pip install 'numpy<2'`, "
                "or on a 64-bit system `pip install ai-edge-litert`"
            ) from None
    return interpreter


def _start(content: bytes, block: int, *, accelerated: bool) -> Any:
    choices = runtime().OpResolverType
    kernels = choices.AUTO if accelerated else choices.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    try:
        interpreter = runtime().Interpreter(
            model_content=content, num_threads=1, experimental_op_resolver_type=kernels
        )
        if block > 1:
            source = interpreter.get_input_details()[0]
            interpreter.resize_tensor_input(source["index"], (block, source["shape"][1]))
        interpreter.allocate_tensors()
    except (ValueError, RuntimeError) as error:
        raise _cannot_run(error) from None
    return interpreter


def _cannot_run(error: Exception) -> DataError:
    reason = str(error).strip().partition("\n")[0].rstrip(".")
    fix = (
        "convert it with TFLite's built-in operators only" if " op" in reason else "copy or convert it again"
    )
    return DataError(f"the interpreter cannot run it ({reason}): {fix}")
