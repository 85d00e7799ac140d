"""`compile --verify`: runs a compiled file on LiteRT beside its source, on seeded inputs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import cycle
from typing import TypeAlias

import numpy as np
from ai_edge_litert.interpreter import Interpreter as LiteRt
from ai_edge_litert.interpreter import OpResolverType
from xdsl.dialects.func import FuncOp

from gradlower.api.inspection import computing_ops, is_flex
from gradlower.backends import target_named
from gradlower.backends.tflite.modes import modes_of
from gradlower.dialects.dtypes import Array
from gradlower.dialects.functions import (
    entry_points,
    functions_of,
    input_names,
    output_names,
    reachable,
    signature_key,
)
from gradlower.dialects.sizes import Size
from gradlower.dialects.tensor import Tensor
from gradlower.errors import Diagnostic, InputError, LoweringError, note
from gradlower.frontends.loading import Loaded
from gradlower.interpreter import Interpreter
from gradlower.passes.compilation import Compilation, Options
from gradlower.rules.library import builtin_rules, raising_rules

# Runs an entry point. Calls build on each other.
Runner: TypeAlias = Callable[[FuncOp, Sequence[Array]], Sequence[Array]]

# Wide enough for optimisers like Adam, which blow up the rounding noise of a gradient that is really zero.
_TOLERANCE = 1e-2
# The least float of the inputs, and the size of their unknown axes. Logarithms and labels need the first.
_ROUNDS = ((0.0, 3), (-1.0, 2), (0.0, 1))
_LEAST_SCALE = 0.01
_STATEFUL_RANDOM = (
    *("tf.RandomUniform", "tf.RandomStandardNormal", "tf.RandomUniformInt", "tf.TruncatedNormal"),
    *("tf.Multinomial", "tf.StatelessMultinomial", "tf.RandomShuffle", "tf.StatelessShuffle"),
    *("tfl.random_uniform", "tfl.random_standard_normal", "tfl.multinomial"),
)
_RESOLVERS = {
    "with XNNPACK": OpResolverType.AUTO,
    "without XNNPACK": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
}


@dataclass(frozen=True, order=True)
class Difference:
    relative: float  # To the largest value of that output.
    absolute: float
    place: str


def verified(compiled: Compilation, loaded: Loaded, signature: str | None, options: Options) -> str:
    """A line for the user. Raises an error if the difference is more than rounding explains."""
    keys = {mode.key for entry in compiled.entries for mode in modes_of(entry)}
    entries = [entry for entry in entry_points(loaded.module, signature) if signature_key(entry) in keys]
    ops = computing_ops(reachable(loaded.module, entries))
    reference, sources = _reference(loaded, options)
    if not (worst := _largest_difference(compiled, entries, sources)):
        raise LoweringError(f"--verify has nothing to compare: {reference} gives no finite output")
    line = (
        f"the largest difference from {reference} is {worst.absolute:.1e}, "
        f"or {worst.relative:.1e} of the output's scale, in {worst.place}"
    )
    if worst.relative <= _TOLERANCE:
        return f"verified: {line}"
    if compiled.notices or any(op.name in _STATEFUL_RANDOM for op in ops):
        return f"not verified, as each runtime draws its own random numbers: {line}"
    raise LoweringError(
        Diagnostic(line, notes=(note(f"--verify allows {_TOLERANCE:.0e}; nothing is written"),))
    )


def _reference(loaded: Loaded, options: Options) -> tuple[str, Sequence[Runner]]:
    """Its name, and its runner, or one for each resolver: their quantised kernels round differently."""
    if loaded.tflite and not any(map(is_flex, computing_ops(list(functions_of(loaded.module).values())))):
        return "the source on LiteRT", [_litert_runner(loaded.tflite, x) for x in _RESOLVERS.values()]
    if tensorflow := loaded.tensorflow:
        return "TensorFlow", [lambda entry, inputs: tensorflow.call(signature_key(entry), inputs)]
    # The user's rules are under test too, wherever gradlower knows the op's meaning without them.
    meanings = builtin_rules("lower") + raising_rules()
    needed = options.rules.where(lambda rule: not meanings.for_op(rule.pattern.row))
    interpreter = Interpreter(loaded.module, needed, options.fast_math)
    return "the interpreter", [lambda entry, inputs: interpreter.call(entry.sym_name.data, inputs)]


def _largest_difference(
    compiled: Compilation, entries: Sequence[FuncOp], sources: Sequence[Runner]
) -> Difference | None:
    """None if the source gives no finite value to compare with."""
    content = bytes(target_named(compiled.target.name).write(compiled))
    runners = {label: _litert_runner(content, resolver) for label, resolver in _RESOLVERS.items()}
    if len(modes_of(compiled.entries[0])) > 1:
        runners = {label: _by_mode(runner, compiled) for label, runner in runners.items()}
    random, found = np.random.default_rng(0), list[Difference]()
    for least, unknown_size in _ROUNDS:
        for entry in entries:
            inputs = list(_inputs(entry, random, least, unknown_size))
            references = cycle([source(entry, inputs) for source in sources])
            for (label, runner), expected in zip(runners.items(), references, strict=False):
                for name, got, wanted in zip(
                    output_names(entry), runner(entry, inputs), expected, strict=True
                ):
                    found += _difference(got, wanted, f"'{name}' of '{signature_key(entry)}' {label}")
    return max(found, default=None)


def _difference(got: Array, wanted: Array, place: str) -> Iterator[Difference]:
    """LiteRT clamps infinities, so only the source's finite values count."""
    if got.shape != wanted.shape:
        raise LoweringError(
            f"{place} has the shape {list(got.shape)}, and {list(wanted.shape)} in the source"
        )
    if wanted.dtype.kind not in "OS" and (finite := np.isfinite(wanted)).any():
        got, wanted = got[finite].astype(complex), wanted[finite].astype(complex)
        absolute = float(np.nan_to_num(np.abs(got - wanted), nan=np.inf, posinf=np.inf).max())
        yield Difference(absolute / max(float(np.abs(wanted).max()), _LEAST_SCALE), absolute, place)


def _inputs(entry: FuncOp, random: np.random.Generator, least: float, unknown_size: int) -> Iterator[Array]:
    for name, argument in zip(input_names(entry), entry.args, strict=True):
        tensor = Tensor.of_type(argument.type)
        shape = [unknown_size if isinstance(size, Size) else size for size in tensor.dims]
        stored = getattr(tensor.dtype.attribute, "element", None)
        if stored and stored.data in ("INT8", "UINT8", "INT16"):
            yield random.integers(0, 128, shape).astype(stored.data.lower())
        elif not tensor.dtype.is_numeric:
            raise InputError(f"--verify cannot make up the input '{name}', which is {argument.type}")
        elif tensor.dtype.kind in ("int", "bool"):  # 0 and 1 are good as labels, indices and counts.
            yield random.integers(0, 2, shape).astype(tensor.dtype.numpy)
        else:
            yield random.uniform(least, 1, shape).astype(tensor.dtype.numpy)


def _by_mode(runner: Runner, compiled: Compilation) -> Runner:
    """For a file whose one entry runs the signature that its first input picks."""
    (main,) = compiled.entries

    def run(entry: FuncOp, inputs: Sequence[Array]) -> Sequence[Array]:
        number, mode = next(x for x in enumerate(modes_of(main)) if x[1].key == signature_key(entry))
        arrays = list(_inputs(main, np.random.default_rng(0), 0, 1))
        arrays[0][:] = number
        for index, array in zip(mode.inputs.values(), inputs, strict=True):
            arrays[index] = array
        results = runner(main, arrays)
        return [results[index] for index in mode.outputs.values()]

    return run


def _litert_runner(content: bytes, resolver: OpResolverType) -> Runner:
    interpreter = cache(lambda: LiteRt(model_content=content, experimental_op_resolver_type=resolver))

    def run(entry: FuncOp, inputs: Sequence[Array]) -> Sequence[Array]:
        try:
            return _invoke(interpreter(), entry, inputs)
        except (RuntimeError, ValueError) as error:
            raise LoweringError(f"LiteRT cannot run '{signature_key(entry)}': {error}") from None

    return run


def _invoke(interpreter: LiteRt, entry: FuncOp, inputs: Sequence[Array]) -> Sequence[Array]:
    if (key := signature_key(entry)) in interpreter.get_signature_list():
        results = interpreter.get_signature_runner(key)(**dict(zip(input_names(entry), inputs, strict=True)))
        return [results[name] for name in output_names(entry)]
    indices = [detail["index"] for detail in interpreter.get_input_details()]
    for index, array in zip(indices, inputs, strict=True):
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()
    for index, array in zip(indices, inputs, strict=True):
        interpreter.set_tensor(index, array)
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]
