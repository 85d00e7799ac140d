"""Runs a .tflite file on LiteRT or on TFLite Micro, for `--verify`, the tests and the benchmarks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from gradlower.backends.limits import as_levels
from gradlower.backends.tflite.modes import modes_of
from gradlower.backends.tflite.probes import GET, SET, with_variable_outputs, with_variable_signatures
from gradlower.dialects.dtypes import Array
from gradlower.dialects.functions import input_names, output_names, signature_key
from gradlower.dialects.tensor import Tensor
from gradlower.errors import LoweringError
from gradlower.interpreter import Interpreter as IrInterpreter

RESOLVERS = {
    "with XNNPACK": OpResolverType.AUTO,
    "without XNNPACK": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
}


def litert(content: bytes, resolver: OpResolverType = OpResolverType.AUTO, num_threads: int = 1) -> Any:
    return Interpreter(model_content=content, experimental_op_resolver_type=resolver, num_threads=num_threads)


def micro(content: bytes, arena_size: int) -> Any:
    return import_module("tflite_micro").runtime.Interpreter.from_bytes(content, arena_size=arena_size)


def bound_signature(
    interpreter: Any, key: str, inputs: Mapping[str, Array]
) -> Callable[[], dict[str, Array]]:
    """A call on LiteRT that has nothing left to look up, so that it can be timed."""
    return partial(interpreter.get_signature_runner(key), **inputs)


def invoke(interpreter: Any, inputs: Sequence[Array]) -> list[Array]:
    """Runs subgraph 0 on LiteRT, with its inputs and outputs by position."""
    indices = [detail["index"] for detail in interpreter.get_input_details()]
    for index, array in zip(indices, inputs, strict=True):
        interpreter.resize_tensor_input(index, array.shape, strict=True)
    interpreter.allocate_tensors()
    for index, array in zip(indices, inputs, strict=True):
        interpreter.set_tensor(index, array)
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def invoke_micro(interpreter: Any, inputs: Mapping[int, Array], outputs: Sequence[int]) -> list[Array]:
    """Runs subgraph 0 on Micro. Only the inputs that the chosen mode reads need values."""
    for index, array in inputs.items():
        interpreter.set_input(array, index)
    interpreter.invoke()
    return [interpreter.get_output(index) for index in outputs]


class LiteRtRunner:
    """A `Runner` by signature, or by position for a file that has none."""

    def __init__(self, content: bytes, resolver: OpResolverType) -> None:
        try:
            self._interpreter = litert(with_variable_signatures(content), resolver)
        except (RuntimeError, ValueError) as error:
            raise LoweringError(f"LiteRT cannot load the file: {error}") from None
        self._keys = self._interpreter.get_signature_list()

    def call(self, entry: FuncOp, inputs: Sequence[Array]) -> list[Array]:
        try:
            if (key := signature_key(entry)) not in self._keys:
                return invoke(self._interpreter, inputs)
            results = self._run(key, dict(zip(input_names(entry), inputs, strict=True)))
        except (RuntimeError, ValueError) as error:
            raise LoweringError(f"LiteRT cannot run '{key}': {error}") from None
        return [results[name] for name in output_names(entry)]

    @property
    def variables(self) -> Mapping[str, Array]:
        return self._run(GET, {}) if GET in self._keys else {}

    @variables.setter
    def variables(self, values: Mapping[str, Array]) -> None:
        if values:
            self._run(SET, values)

    def _run(self, key: str, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return bound_signature(self._interpreter, key, inputs)()


class _ByMode(ABC):
    """A `Runner` for a file whose one entry, `main`, runs the signature that its first input picks."""

    def __init__(self, main: FuncOp) -> None:
        self._main = main
        self.variables: Mapping[str, Array] = {}

    def call(self, entry: FuncOp, inputs: Sequence[Array]) -> list[Array]:
        modes, key = modes_of(self._main), signature_key(entry)
        number, mode = next(x for x in enumerate(modes) if x[1].key == key)
        tensors = (Tensor.of_type(argument.type) for argument in self._main.args)
        arrays = [np.zeros(tuple(map(int, x.dims)), as_levels(x).dtype.numpy) for x in tensors]
        if len(modes) > 1:
            arrays[0][:] = number
        for index, array in zip(mode.inputs.values(), inputs, strict=True):
            arrays[index] = array
        try:
            results = self._run(arrays)
        except (RuntimeError, ValueError) as error:
            raise LoweringError(f"TFLite Micro cannot run '{key}': {error}") from None
        return [results[index] for index in mode.outputs.values()]

    @abstractmethod
    def _run(self, inputs: Sequence[Array]) -> list[Array]:
        """Runs `main`, and updates `variables`."""


class MicroRunner(_ByMode):
    def __init__(self, main: FuncOp, content: bytes, arena_size: int) -> None:
        super().__init__(main)
        content, self._names = with_variable_outputs(content)
        try:  # The added outputs need room too.
            self._interpreter = micro(content, 3 * arena_size)
        except RuntimeError as error:
            raise LoweringError(f"TFLite Micro cannot load the file: {error}") from None

    def _run(self, inputs: Sequence[Array]) -> list[Array]:
        count = len(self._main.function_type.outputs)
        results = invoke_micro(self._interpreter, dict(enumerate(inputs)), range(count + len(self._names)))
        self.variables = dict(zip(self._names, results[count:], strict=True))
        return results


class MicroStandIn(_ByMode):
    """Interprets the compiled IR. LiteRT cannot stand in: a Micro file does not step round its traps."""

    def __init__(self, main: FuncOp, module: ModuleOp) -> None:
        super().__init__(main)
        self._interpreter = _UntypedVariables(module)
        self.variables = self._interpreter.variables

    def _run(self, inputs: Sequence[Array]) -> list[Array]:
        return self._interpreter.call(self._main.sym_name.data, inputs)


class _UntypedVariables(IrInterpreter):
    """On Micro a variable hands its bytes to a read of any type, which is how i64 values are narrowed."""

    def _execute(self, op: Operation, operands: list[Array]) -> list[Array]:
        if op.name != "tfl.read_variable":
            return super()._execute(op, operands)
        read, stored = Tensor.of_type(op.results[0].type), self.variables[operands[0].item()]
        return [np.frombuffer(stored.tobytes(), read.dtype.numpy).reshape(tuple(map(int, read.dims)))]
