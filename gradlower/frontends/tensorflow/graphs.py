"""Traced TensorFlow functions, and the variables that they capture, as one module.

TensorFlow prints each function as MLIR, with an extra argument for everything it captures. Here those
arguments become named variables and constants.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.util import nest
from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation

from gradlower.dialects.dtypes import Array, DType, dtype_of_numpy
from gradlower.dialects.functions import EXPORTED_NAMES, Interface, is_public, name_attributes
from gradlower.dialects.state import (
    assignment,
    call_once,
    constant_op,
    distinct,
    handle_op,
    new_function,
    placed,
)
from gradlower.dialects.tensor import Tensor, constant_of_bytes, copied_bytes
from gradlower.errors import InputError
from gradlower.frontends.mlir.text import parse_mlir
from gradlower.frontends.tensorflow.nodes import GraphText

# Nearly every op has these attributes, which say nothing here and slow the parser.
_PLACEMENT = re.compile(r' \{(?:_class = \[[^\]\n]*\], )?device = ""\} : ')
_EMPTIED_BYTES = 1 << 16  # A smaller variable saves little, and may be Keras's global seed.


@dataclass
class Signatures:
    """Concrete functions by signature key."""

    functions: Mapping[str, Any]
    owner: object  # The functions hold their variables only weakly.
    # Variables whose own names are not the ones to store, by the `id` of their handles.
    names: Mapping[int, str] = field(default_factory=dict)
    interfaces: Mapping[str, Interface] = field(default_factory=dict)
    layers: Collection[str] = ()  # Their names, for errors.
    notices: list[str] = field(default_factory=list)  # What was guessed or left out.

    def variables(self) -> dict[str, Any]:
        """By their stored names, in order of first use."""
        found = {id(v.handle): v for function in self.functions.values() for v in _variables_of(function)}
        ranks = {key: rank for rank, key in enumerate(self.names)}
        keys = sorted(found, key=lambda key: ranks.get(key, len(ranks)))
        names = distinct([self.names.get(key) or found[key].name.removesuffix(":0") for key in keys])
        return {name: found[key] for name, key in zip(names, keys, strict=True)}

    def call(self, key: str, inputs: Sequence[Array], values: dict[str, Array]) -> list[Array]:
        """Runs in TensorFlow from these values of the variables, and updates them, not the caller's own."""
        variables, function = self.variables(), self.functions[key]
        original = {name: variable.numpy() for name, variable in variables.items()}
        try:
            for name, value in values.items():
                variables[name].assign(value)
            results = function._call_flat(list(map(tf.constant, inputs)), function.captured_inputs)
            values.update({name: np.asarray(variable.numpy()) for name, variable in variables.items()})
            return [np.asarray(result) for _, result in _tensors_in(results)]
        except tf.errors.OpError as error:
            raise InputError(f"TensorFlow cannot run '{key}': {error.message}") from None
        finally:
            for name, value in original.items():
                variables[name].assign(value)

    def module(self, source: str, empties_variables: bool = False) -> ModuleOp:
        """Emptying each variable once it is copied saves memory, and leaves the functions unfit to run."""
        variables = self.variables()
        handles = {id(v.handle): handle_op(name, _held(name, v)) for name, v in variables.items()}
        initializer = "initialize" if variables else None
        functions = []
        for index, (key, concrete) in enumerate(self.functions.items()):
            entry, *private = _imported(concrete, f"{source}:{key}", f"s{index}_", self.layers)
            _bind_captures(entry, key, concrete.captured_inputs, handles)
            entry.attributes = {EXPORTED_NAMES: ArrayAttr([StringAttr(key)])}
            entry.arg_attrs = name_attributes(_input_names(concrete))
            entry.res_attrs = name_attributes(_output_names(concrete))
            self.interfaces.get(key, Interface()).mark(entry)
            if initializer:
                entry.body.block.insert_op_before(call_once(initializer), entry.body.block.ops.first)  # type: ignore[arg-type]
            functions += [entry, *private]
        if initializer:
            values = {name: _initial_value(name, v, empties_variables) for name, v in variables.items()}
            ops = [op for name, value in values.items() for op in assignment(name, value)]
            functions.append(new_function(initializer, ops))
        return ModuleOp(functions)


def _variables_of(concrete: Any) -> Iterator[Any]:
    """TensorFlow does not list one whose handle only goes to a raw op, such as a fused optimiser's slot."""
    yield from concrete.variables
    for capture in concrete.captured_inputs:
        if (owner := getattr(capture, "_parent_trackable", None)) and isinstance(owner(), tf.Variable):
            yield owner()


def _imported(concrete: Any, name: str, prefix: str, layers: Collection[str]) -> list[FuncOp]:
    """The function, then those that it runs. The prefix keeps them apart from other signatures' functions."""
    try:
        text = tf.mlir.experimental.convert_function(concrete)
    except tf.errors.OpError as error:
        raise InputError(f"TensorFlow cannot export {name}: {error.message}") from None
    source = GraphText(_PLACEMENT.sub(" : ", text), name, concrete, layers)
    functions = [op for op in parse_mlir(source).ops if isinstance(op, FuncOp)]
    for function in functions:
        function.detach()
        function.sym_name = StringAttr(prefix + function.sym_name.data)
        for op in function.walk():
            for table in (op.properties, op.attributes):
                table.update({key: _prefixed(value, prefix) for key, value in table.items()})
    return sorted(functions, key=lambda function: not is_public(function))


def _prefixed(attribute: Attribute, prefix: str) -> Attribute:
    match attribute:
        case SymbolRefAttr():
            return SymbolRefAttr(prefix + attribute.root_reference.data)
        case ArrayAttr(data=(SymbolRefAttr(), *_)):
            return ArrayAttr([_prefixed(item, prefix) for item in attribute.data])
    return attribute


def _bind_captures(
    entry: FuncOp, key: str, captures: Sequence[Any], handles: Mapping[int, Operation]
) -> None:
    block = entry.body.block
    first = block.first_op
    assert first
    for argument, capture in zip(block.args[len(block.args) - len(captures) :], captures, strict=True):
        argument.replace_all_uses_with(placed(_captured(capture, key, handles), first))
        block.erase_arg(argument)
    entry.update_function_type()


def _captured(capture: Any, key: str, handles: Mapping[int, Operation]) -> Operation:
    if id(capture) in handles:
        return handles[id(capture)].clone()
    if capture.dtype == tf.resource:
        raise InputError(
            f"'{key}' uses a resource that is no variable, such as a lookup table; "
            "do that step outside the model and pass its result as an input"
        )
    return constant_op(_constant(capture, f"a constant in '{key}'"))


def _held(name: str, variable: Any) -> Tensor:
    if not variable.shape.is_fully_defined():
        raise InputError(f"the variable '{name}' has the shape {variable.shape}; create it with a fixed one")
    return Tensor(_dtype(variable, f"the variable '{name}'"), tuple(variable.shape))


def _initial_value(name: str, variable: Any, empties: bool) -> Tensor:
    value = _constant(variable, name)
    if empties and value.array.nbytes >= _EMPTIED_BYTES:
        tf.raw_ops.AssignVariableOp(resource=variable.handle, value=tf.constant([], variable.dtype))
    return value


def _dtype(tensor: Any, what: str) -> DType:
    if tensor.dtype.is_numpy_compatible and (dtype := dtype_of_numpy(np.dtype(tensor.dtype.as_numpy_dtype))):
        return dtype
    raise InputError(f"{what} holds {tensor.dtype.name} elements; only numbers and booleans can be stored")


def _constant(tensor: Any, what: str) -> Tensor:
    """Makes one copy, as bytes, which the op's attribute and the written file then share."""
    dtype, view = _dtype(tensor, what), np.asarray(tf.convert_to_tensor(tensor)._numpy())
    return constant_of_bytes(dtype, view.shape, copied_bytes(view))


def _tensors_in(structure: Any) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Each tensor or spec with the keys and indices that lead to it, in TensorFlow's order."""
    for path, leaf in nest.flatten_with_tuple_paths(structure, expand_composites=True):
        if isinstance(leaf, tf.Tensor | tf.TensorSpec):
            yield path, leaf


def _input_names(concrete: Any) -> list[str]:
    placeholders = concrete.inputs[: len(concrete.inputs) - len(concrete.captured_inputs)]
    specs = [spec for _, spec in _tensors_in(concrete.structured_input_signature)]
    if len(specs) != len(placeholders) or any(x.dtype == tf.resource for x in placeholders):
        raise InputError(f"'{concrete.graph.name}' must take plain tensors; let it capture its variables")
    return [spec.name or x.op.name for spec, x in zip(specs, placeholders, strict=True)]


def _output_names(concrete: Any) -> list[str]:
    paths = [path for path, _ in _tensors_in(concrete.structured_outputs)]
    return [
        "/".join(map(str, path)) if path and isinstance(path[0], str) else f"output_{index}"
        for index, path in enumerate(paths)
    ]
