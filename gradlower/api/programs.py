"""The public functions that load, lower, compile and run a program."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import takewhile
from os import PathLike
from traceback import walk_stack
from typing import TypeAlias

from numpy.typing import ArrayLike
from xdsl.dialects.builtin import ModuleOp

from gradlower.api.budgets import bytes_in
from gradlower.api.outputs import check_output, compiled_files, compiled_outputs, written_afterwards
from gradlower.backends import DEFAULT_TARGET, target_named
from gradlower.dialects.dtypes import Array
from gradlower.dialects.functions import entry_point, output_names
from gradlower.errors import InputError
from gradlower.frontends.arrays import arguments_for
from gradlower.frontends.keras.guesses import noting_guesses
from gradlower.frontends.loading import Derived, load_requested, load_source
from gradlower.frontends.mlir.text import print_mlir
from gradlower.frontends.request import Request
from gradlower.interpreter import Interpreter
from gradlower.passes import rewriting
from gradlower.passes.batch_size import BatchSizes
from gradlower.passes.compilation import Compilation, Options
from gradlower.rules.library import Rules, given_rules

# A path, MLIR text, a .tflite file's bytes or a module. `object` is for TensorFlow's and Keras's own.
Program: TypeAlias = str | PathLike[str] | bytes | ModuleOp | object


def _warn(notices: Iterable[str]) -> None:
    """Warns at the line that called the public function."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
    own_frames = len(list(takewhile(lambda name: name.startswith("gradlower."), modules)))
    for notice in notices:
        warnings.warn(notice, stacklevel=own_frames + 1)


def _names(given: object) -> Sequence[str]:
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, Collection) or not all(isinstance(name, str) for name in names):
        raise InputError(f"setters is a list of variables' names, not {given!r}")
    return list(names)


def load(program: Program) -> ModuleOp:
    """A verified module from any source. A module is copied, so the caller's own never changes."""
    loaded = load_source(program)
    _warn(loaded.notices)
    return loaded.module


def to_text(module: ModuleOp) -> str:
    """A module as MLIR text. Unlike `str(module)`, it keeps every bit of every constant."""
    return print_mlir(module)


def lower(
    program: Program, *, rules: Rules | None = None, fast_math: bool = False, simplify: bool = False
) -> ModuleOp:
    """The program with its gradient, loss and optimiser ops replaced by arithmetic."""
    compilation = Compilation(load(program), [], Options(given_rules(rules), fast_math))
    rewriting.lower_gradients(compilation)
    if simplify:
        rewriting.simplify(compilation)
    return compilation.module


def compile(
    program: Program,
    output: str | PathLike[str] | None = None,
    *,
    target: str | PathLike[str] = DEFAULT_TARGET,
    signature: str | None = None,
    rules: Rules | None = None,
    fast_math: bool = False,
    weights_io: bool = False,
    parameters_io: bool = False,
    setters: str | Sequence[str] = (),
    java: bool = False,
    evaluate: bool = False,
    sample_weights: bool = False,
    batch_size: int | Mapping[str, int] | Mapping[str | None, int] | None = None,
    example: object = None,
    memory: int | str | None = None,
) -> bytes:
    """A .tflite file of builtin ops, which is also written to `output`; or its IR, if that ends in .mlir."""
    backend = target_named(target)
    options = Options(
        given_rules(rules),
        fast_math,
        backend,
        weights_io=weights_io,
        parameters_io=parameters_io,
        setters=_names(setters),
        java=java,
        memory=bytes_in(memory),
    )
    origin = program.origin if isinstance(program, Derived) else program
    for path, written in compiled_outputs(output, backend).items() if output is not None else ():
        check_output(path, written, origin, given_rules(rules).files)
    request = Request(signature, BatchSizes(batch_size), example, evaluate, sample_weights)
    loaded = load_requested(program, request)
    module, notices = loaded.module, loaded.notices
    del loaded  # It holds one more copy of the weights.
    _warn(notices)
    with noting_guesses(notices):
        compilation = backend.compile(module, signature, options)
    _warn(compilation.notices)
    files = compiled_files(compilation, backend, f"model{backend.suffixes[0]}" if output is None else output)
    with written_afterwards({} if output is None else files):
        return bytes(next(iter(files.values())))


def run(
    program: Program,
    inputs: Mapping[str, ArrayLike] | Sequence[ArrayLike] = (),
    *,
    signature: str | None = None,
    rules: Rules | None = None,
    fast_math: bool = False,
) -> dict[str, Array]:
    """Evaluates with NumPy. Inputs go by name or in order; the results come by name, in order."""
    loaded = load_source(program, signature)
    _warn(loaded.notices)
    entry = entry_point(loaded.module, signature)
    interpreter = Interpreter(loaded.module, given_rules(rules), fast_math)
    results = interpreter.call(entry.sym_name.data, arguments_for(entry, inputs))
    return dict(zip(output_names(entry), results, strict=True))
