"""The functions that programs call. The command line is a thin layer over the same steps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from numpy.typing import ArrayLike
from xdsl.dialects.builtin import ModuleOp

from gradlower.dialects.dtypes import Array
from gradlower.dialects.functions import entry_point, entry_points, output_names
from gradlower.errors import InputError, Source, is_text, read_bytes
from gradlower.formats.arrays import arguments_for
from gradlower.formats.files import write_atomically
from gradlower.formats.mlir import parse_mlir, print_mlir
from gradlower.formats.programs import read_program
from gradlower.interpreter import Interpreter
from gradlower.passes import rewriting
from gradlower.passes.options import Options
from gradlower.passes.pipeline import compile_module
from gradlower.passes.raising import lower_with_builtins_raised
from gradlower.passes.verify import verify
from gradlower.rules.library import Rules
from gradlower.targets import DEFAULT_TARGET, target_named

Program: TypeAlias = str | PathLike[str] | bytes | ModuleOp


def load(program: Program) -> ModuleOp:
    """A verified module from MLIR text or a path. A module is copied, so the caller's own never changes."""
    if isinstance(program, ModuleOp):
        module = program.clone()
    elif isinstance(program, bytes):
        module = read_program(program, "<bytes>")
    elif isinstance(program, str) and is_text(program):
        module = parse_mlir(Source.of(program))
    elif isinstance(program, str | PathLike):
        module = read_program(read_bytes(program), str(program))
    else:
        raise InputError(f"a program is MLIR text, a path or an xDSL module, not {type(program).__name__}")
    verify(module)
    return module


def to_text(module: ModuleOp) -> str:
    """A module as MLIR text. Unlike `str(module)`, it keeps every bit of every constant."""
    return print_mlir(module)


def lower(
    program: Program, *, rules: Rules | None = None, fast_math: bool = False, simplify: bool = False
) -> ModuleOp:
    """The program with its gradient, loss and optimiser ops replaced by arithmetic."""
    module, options = load(program), Options(rules or Rules(), fast_math)
    rewriting.lower_gradients(module, options)
    if simplify:
        rewriting.simplify(module, options)
    return module


def compile(
    program: Program,
    output: str | PathLike[str] | None = None,
    *,
    target: str = DEFAULT_TARGET,
    signature: str | None = None,
    rules: Rules | None = None,
    fast_math: bool = False,
) -> bytes:
    """A .tflite file of builtin ops, which is also written to `output`; or its IR, if that ends in .mlir."""
    return compile_with(load(program), output, signature, Options(rules or Rules(), fast_math, target))


def compile_with(
    module: ModuleOp, output: str | PathLike[str] | None, signature: str | None, options: Options
) -> bytes:
    from gradlower.formats.tflite_writer import write_tflite  # LiteRT's schema is slow to import.

    module = lower_with_builtins_raised(
        module, options, lambda raised: compile_module(raised, entry_points(raised, signature), options)
    )
    entries = entry_points(module, signature)
    if output is not None and Path(output).suffix == ".mlir":
        content = print_mlir(module).encode()
    else:
        content = write_tflite(module, entries, target_named(options.target))
    if output is not None:
        write_atomically(output, content)
    return content


def run(
    program: Program,
    inputs: Mapping[str, ArrayLike] | Sequence[ArrayLike] = (),
    *,
    signature: str | None = None,
    rules: Rules | None = None,
    fast_math: bool = False,
) -> dict[str, Array]:
    """Evaluates with NumPy. Inputs go by name or in order; the results come by name, in order."""
    module = load(program)
    entry = entry_point(module, signature)
    results = Interpreter(module, rules, fast_math).call(entry.sym_name.data, arguments_for(entry, inputs))
    return dict(zip(output_names(entry), results, strict=True))
