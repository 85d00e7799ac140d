"""Numerical derivatives, by central differences in double precision."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import TypeAlias

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp

from gradlower.dialects.dtypes import C128, F64, INEXACT, Array, dtype_of_numpy
from gradlower.dialects.functions import callees, functions_of
from gradlower.dialects.operation import TableOp, effect_of, set_type
from gradlower.dialects.sizes import IllTyped
from gradlower.dialects.table import Effect, rounded
from gradlower.dialects.tensor import Tensor
from gradlower.interpreter import Interpreter
from gradlower.passes.compilation import Options
from gradlower.rules.builder import Settings
from gradlower.rules.driver import Stage, rewrite
from gradlower.rules.library import Rules, builtin_rules

Function: TypeAlias = Callable[[Sequence[Array]], Sequence[Array]]

# Near the cube root of f64's precision, where the errors of truncation and of rounding balance.
STEP = 1e-6
_WIDEST = {"float": F64, "complex": C128}


def is_inexact(array: Array) -> bool:
    dtype = dtype_of_numpy(array.dtype)
    return dtype is not None and dtype.kind in INEXACT


def are_finite(arrays: Iterable[Array]) -> bool:
    return all(np.isfinite(array).all() for array in arrays if is_inexact(array))


def widened_array(array: Array) -> Array:
    """Floats as f64, complex numbers as c128, and anything else as it is."""
    dtype = dtype_of_numpy(array.dtype)
    return rounded(array, _WIDEST.get(dtype.kind, dtype)) if dtype else array


def _widened_tensor(tensor: Tensor) -> Tensor:
    value = None if tensor.value is None else widened_array(tensor.value)
    holds = tensor.holds and _widened_tensor(tensor.holds)
    return Tensor(_WIDEST.get(tensor.dtype.kind, tensor.dtype), tensor.shape, value, holds)


def _is_f32_only(op: TableOp) -> bool:
    if not op.row.formula:
        return any(spec.element == "f32" for spec in (*op.row.operands, *op.row.results))
    try:  # A formula may name a type, as in a cast.
        results = op.row.infer([_widened_tensor(Tensor.of_type(x.type)) for x in op.operands], op.attrs)
    except IllTyped:
        return True
    return any(x.dtype is not _WIDEST.get(x.dtype.kind, x.dtype) for x in results or ())


def has_f32_only_ops(module: ModuleOp) -> bool:
    """Whether `widened` has to lower an op, as it does ResizeBilinear."""
    return any(isinstance(op, TableOp) and _is_f32_only(op) for op in module.walk())


def widened(module: ModuleOp) -> ModuleOp:
    """A copy of a program of `tf` ops that computes in f64 and c128 throughout."""
    wide = module.clone()
    if has_f32_only_ops(wide):
        stage = Stage(Rules(), fallback=builtin_rules("lower"), is_illegal=lambda op, facts: _is_f32_only(op))
        for function in functions_of(wide).values():
            rewrite(function, stage, Settings())
    for op in wide.walk():
        if isinstance(op, TableOp):
            for name, value in op.attrs.items():
                if isinstance(value, Tensor):
                    op.properties[name] = op.row.attributes[name].encode(_widened_tensor(value))
            op._decoded = None  # Some attributes are read from the result types.
        for value in (*op.results, *(op.args if isinstance(op, FuncOp) and op.body.blocks else ())):
            set_type(value, _widened_tensor(Tensor.of_type(value.type)).type)
    for function in functions_of(wide).values():
        function.update_function_type()
    return wide


def as_function(module: ModuleOp, name: str, options: Options) -> Function:
    """A function of a program, in double precision. Every call starts from the initial state."""
    wide = widened(module)
    ops = (op for function in functions_of(wide).values() for op in function.body.ops)
    if all(effect_of(op) is Effect.NONE or isinstance(op, ReturnOp) or any(callees(op)) for op in ops):
        return partial(Interpreter(wide, options.rules).call, name)
    return lambda inputs: Interpreter(wide, options.rules).call(name, inputs)


def inner_product(firsts: Sequence[Array], seconds: Sequence[Array]) -> float:
    """A complex number counts as two real ones, as it does in TensorFlow's gradients."""
    return float(sum(np.vdot(a, b).real for a, b in zip(firsts, seconds, strict=True)))


def random_like(array: Array, random: np.random.Generator) -> Array:
    """Normal values in the shape and the widened type of `array`."""
    real, imaginary = random.standard_normal((2, *array.shape))
    return np.asarray(real + 1j * imaginary if array.dtype.kind == "c" else real)


def shifted(inputs: Sequence[Array], index: int, offset: Array) -> list[Array]:
    return [*inputs[:index], np.asarray(inputs[index] + offset), *inputs[index + 1 :]]


def directional_derivative(
    function: Function, inputs: Sequence[Array], index: int, direction: Array, step: float = STEP
) -> list[Array]:
    """How each float result changes as input `index` moves along `direction`."""
    with np.errstate(all="ignore"):
        above, below = (function(shifted(inputs, index, x * direction)) for x in (step, -step))
        return [np.asarray((a - b) / (2 * step)) for a, b in zip(above, below, strict=True) if is_inexact(a)]


def basis(array: Array) -> Iterator[tuple[tuple[int, ...], Array]]:
    """Each real degree of freedom of `array`: a position, and zeros with a 1 or a 1j there."""
    for position, unit in product(np.ndindex(array.shape), (1, 1j) if array.dtype.kind == "c" else (1,)):
        direction = np.zeros_like(array)
        direction[position] = unit
        yield position, direction


def numerical_gradient(
    function: Function, inputs: Sequence[Array], index: int, upstream: Sequence[Array]
) -> Array:
    """The gradient for input `index`, given an upstream gradient for each float result."""
    gradient = np.zeros_like(inputs[index])
    for position, direction in basis(gradient):
        change = directional_derivative(function, inputs, index, direction)
        gradient[position] += direction[position] * inner_product(upstream, change)
    return gradient
