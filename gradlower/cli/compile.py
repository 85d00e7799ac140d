"""Compiles a program to a .tflite file that holds builtin ops only, or to C.

example:
  gradlower compile model.tflite -o fixed.tflite --weights-io --verify
"""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from gradlower.api.inspection import computing_ops, is_flex
from gradlower.api.outputs import Format, check_output, compiled_files, compiled_outputs, written_afterwards
from gradlower.backends import target_named, target_names
from gradlower.backends.backend import Backend
from gradlower.cli.common import add_pass_flags, add_signature_flag, pass_options
from gradlower.cli.output import STANDARD_STREAM, check_output_flag, write_output
from gradlower.cli.progress import Progress
from gradlower.dialects.functions import functions_of
from gradlower.errors import Diagnostic, InputError, Location, plural
from gradlower.frontends.arrays import read_npz
from gradlower.frontends.loading import Derived, Loaded, load_requested
from gradlower.frontends.request import Request
from gradlower.passes.batch_size import BatchSizes
from gradlower.passes.compilation import Compilation
from gradlower.passes.recomputation import report
from gradlower.rules.library import Rules

_ADDED_SIGNATURES = ("weights_io", "parameters_io", "setters", "java")  # Both flags and options.


def _batch_size(text: str) -> tuple[str | None, int]:
    key, equals, size = text.rpartition("=")
    if not size.isdecimal() or int(size) == 0:
        raise ArgumentTypeError(f"expected a whole number of 1 or more, not '{size}'")
    return key if equals else None, int(size)


def _add_batch_size_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--batch-size",
        type=_batch_size,
        action="append",
        default=[],
        metavar="[SIGNATURE=]N",
        help="fix the inputs' unknown leading size, in one signature or in all others; may be repeated",
    )


def _add_source(parser: ArgumentParser) -> None:
    parser.add_argument(
        "source",
        type=Path,
        metavar="SOURCE",
        help="a .tflite, .keras, .h5 or MLIR file, or a SavedModel folder",
    )
    parser.add_argument(
        "--example",
        type=Path,
        action="append",
        metavar="BATCH.npz",
        help="x and y for a Keras model, for their types and sizes; a size that differs in two stays open",
    )


def add_source_arguments(parser: ArgumentParser) -> None:
    """What `load_named_source` reads, for a command that writes no model."""
    _add_source(parser)
    _add_batch_size_flag(parser)
    parser.set_defaults(evaluate=False, sample_weights=False)


def load_named_source(arguments: Namespace, derived: Derived | None = None, runs_it: bool = False) -> Loaded:
    """Prints the notices of reading at once, since a guess may be the cause of a later error."""
    request = Request(
        arguments.signature,
        BatchSizes(dict(arguments.batch_size)),
        arguments.example and list(map(read_npz, arguments.example)),
        arguments.evaluate,
        arguments.sample_weights,
        consumes_source=not runs_it,
    )
    loaded = load_requested(derived or arguments.source, request)
    over_progress = "\r" if sys.stderr.isatty() else ""
    for notice in loaded.notices:
        warning = Diagnostic(notice, Location(str(arguments.source)), severity="warning")
        print(f"{over_progress}{warning}", file=sys.stderr)
    return loaded


def add_arguments(parser: ArgumentParser) -> None:
    _add_source(parser)
    add_compile_flags(parser)


def add_compile_flags(parser: ArgumentParser) -> None:
    """All that `execute` reads, except the path `source`."""
    parser.set_defaults(example=None)
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="OUT",
        help="a .tflite file, .c for --target c, .mlir for the final IR, or - for standard output",
    )
    parser.add_argument(
        "--weights-io",
        action="store_true",
        help="add get_weights and set_weights, and drop the signatures that save or restore files",
    )
    parser.add_argument(
        "--parameters-io",
        action="store_true",
        help="add get_parameters and set_parameters, for what training writes and inference reads",
    )
    parser.add_argument(
        "--setter",
        dest="setters",
        action="append",
        default=[],
        metavar="VARIABLE",
        help="add a signature that assigns one variable, such as learning_rate; may be repeated",
    )
    parser.add_argument(
        "--java", action="store_true", help="give each signature without inputs a twin that Java can call"
    )
    parser.add_argument(
        "--evaluate", action="store_true", help="add evaluate, which gives a batch's loss and metrics"
    )
    parser.add_argument(
        "--sample-weights", action="store_true", help="give train and evaluate the input sample_weight"
    )
    _add_batch_size_flag(parser)
    parser.add_argument("--verify", action="store_true", help="run the result and compare it with the source")
    parser.add_argument(
        "--header", type=Path, metavar="FILE.h", help="also write the model as a C array, for --target micro"
    )
    add_signature_flag(parser)
    add_pass_flags(parser)


def execute(arguments: Namespace, derived: Derived | None = None) -> None:
    """Another command gives `derived` to compile its own module in place of the source."""
    output, backend = arguments.output, target_named(arguments.target)
    is_quiet = not (arguments.trace or arguments.print_ir_after_all)
    with pass_options(arguments) as options, Progress(is_quiet) as progress:
        outputs = compiled_outputs(output, backend)
        for (path, written), example in product(outputs.items(), arguments.example or [None]):
            check_output_flag(path, written, arguments.source, options.rules, example)
        _check_header_flag(arguments, options.rules)
        options = replace(options, **{name: getattr(arguments, name) for name in _ADDED_SIGNATURES})
        loaded = load_named_source(arguments, derived, runs_it=arguments.verify)
        before = "" if loaded.tflite is None else f" (before: {_census(loaded.module, len(loaded.tflite))})"
        if not arguments.verify:
            loaded = Loaded(loaded.module)  # The file's bytes are one more copy of the weights.
        progress.step = "lowering"
        module = loaded.module.clone() if arguments.verify else loaded.module
        compiled = backend.compile(module, arguments.signature, progress.counting(options))
        verdict = []
        if arguments.verify:
            from gradlower.api.comparison import verified  # Only this flag needs it.

            progress.step = "verifying"
            verdict = verified(compiled, backend, loaded, arguments.signature)
        progress.step = "writing"
        advice = list(backend.summary(compiled))
        if compiled.memory:
            advice += report.summary(compiled.memory, compiled.trips)
        files = compiled_files(compiled, backend, output)
        content = files.pop(output)
        if arguments.header and backend.header:
            files[str(arguments.header)] = backend.header(compiled, arguments.header.stem).encode()
        with written_afterwards(files):
            size = write_output(output, content)
    summary = _summary("<stdout>" if output == STANDARD_STREAM else output, size, before, compiled)
    print(*summary, *compiled.notices, *advice, *verdict, sep="\n", file=sys.stderr)


def _check_header_flag(arguments: Namespace, rules: Rules) -> None:
    if arguments.header is None:
        return
    if not target_named(arguments.target).header:
        fitting = " or ".join(name for name in target_names() if target_named(name).header)
        raise InputError(f"--header is for firmware; add --target {fitting}")
    if str(arguments.header) == STANDARD_STREAM:
        raise InputError("the header's file gives its C names; name one, such as model.h")
    if os.path.realpath(arguments.header) == os.path.realpath(arguments.output):
        raise InputError(f"the header would overwrite '{arguments.header}'; give it a name of its own")
    check_output(arguments.header, Format.HEADER, arguments.source, rules.files)


def _ops(module: ModuleOp) -> list[Operation]:
    return computing_ops(list(functions_of(module).values()))


def _census(module: ModuleOp, size: int, counts_flex: bool = True) -> str:
    ops = _ops(module)
    flex = f", {plural(sum(map(is_flex, ops)), 'Flex op')}" * counts_flex
    return f"{plural(len(ops), 'op')}{flex}, {_bytes(size)}"


def _summary(output: str, size: int, before: str, compiled: Compilation) -> Iterator[str]:
    is_tflite = isinstance(compiled.target, Backend) and ".tflite" in compiled.target.suffixes
    yield f"{output}: {_census(compiled.module, size, is_tflite)}{before}"
    if compiled.dropped:
        keys, kind = ", ".join(compiled.dropped), "weights" if compiled.options.weights_io else "parameters"
        yield f"dropped the signatures that use files ({keys}); get_{kind} and set_{kind} replace them"


def _bytes(count: int) -> str:
    return f"{count / 1e6:.1f} MB" if count >= 1e6 else f"{count / 1e3:.1f} kB"
