"""Runs passes over MLIR text or a .tflite file, in the order given, and prints the IR.

example:
  gradlower opt step.mlir --lower-gradients --simplify -o lowered.mlir
"""

from __future__ import annotations

import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp

from gradlower.api.outputs import Format
from gradlower.api.passes import named_passes
from gradlower.cli.common import add_pass_flags, pass_options
from gradlower.cli.expectations import unmet_expectations
from gradlower.cli.output import STANDARD_STREAM, check_output_flag, write_output
from gradlower.dialects.functions import functions_of, is_public, only_block
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import TableOp, in_family, op_name
from gradlower.errors import Diagnostic, GradlowerError, InputError, LoweringError, Source, note, read_bytes
from gradlower.frontends.mlir.text import parse_mlir, print_mlir
from gradlower.frontends.programs import is_tflite, read_program
from gradlower.passes import rewriting
from gradlower.passes.compilation import Compilation, Options
from gradlower.passes.verify import verify

_SEPARATOR = "// -----\n"
_GRADIENT_NAME = re.compile(
    r"(?<!Broadcast)Grad(?![a-z])|SymbolicGradient|Backprop|_grad\b|^(Resource)?(Sparse)?Apply[A-Z]"
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", default="-", metavar="FILE", help="the input; standard input by default"
    )
    parser.add_argument(
        "-o", "--output", default="-", metavar="OUT", help="the output; standard output by default"
    )
    group = parser.add_argument_group("passes")
    first_names: dict[object, str] = {}
    for named in named_passes().values():
        summary = (named.run.__doc__ or "").partition(". ")[0].partition(".\n")[0].rstrip(".")
        if (first := first_names.setdefault(named.run, named.name)) != named.name:
            summary = f"Another name for --{first}"
        group.add_argument(
            f"--{named.name}",
            dest="passes",
            action="append_const",
            const=named,
            help=summary[0].lower() + summary[1:],
        )
    add_pass_flags(parser)
    parser.add_argument("--strict", action="store_true", help="fail if a gradient op is left, known or not")
    parser.add_argument(
        "--split-input-file", action="store_true", help="treat the parts between `// -----` lines separately"
    )
    parser.add_argument(
        "--verify-diagnostics", action="store_true", help="match errors with `expected-error` comments"
    )
    parser.add_argument(
        "--print-debuginfo", "--mlir-print-debuginfo", action="store_true", help="print each op's location"
    )


def execute(arguments: Namespace) -> None:
    if arguments.output.endswith(".tflite"):
        raise InputError(f"opt prints MLIR text; `gradlower compile` writes {arguments.output}")
    is_piped = arguments.file == STANDARD_STREAM
    name = "<stdin>" if is_piped else arguments.file
    given = sys.stdin.buffer.read() if is_piped else read_bytes(name)
    is_binary = is_tflite(given, name)
    whole = Source("", name) if is_binary else Source.decode(given, name)
    outputs: list[str] = []
    faults: list[Diagnostic] = []
    with pass_options(arguments) as options:
        check_output_flag(arguments.output, Format.MLIR, "/dev/stdin" if is_piped else name, options.rules)
        for source in _parts(whole) if arguments.split_input_file else [whole]:
            errors: tuple[Diagnostic, ...] = ()
            try:
                module = (
                    read_program(given, name)
                    if is_binary
                    else parse_mlir(source, allow_empty=arguments.split_input_file)
                )
                outputs.append(_optimised(module, arguments, options))
            except GradlowerError as error:
                errors = error.diagnostics
            faults += unmet_expectations(source, errors) if arguments.verify_diagnostics else errors
    if arguments.output == STANDARD_STREAM or not faults:
        write_output(arguments.output, _SEPARATOR.join(outputs).encode())
    if faults:
        raise GradlowerError(*faults)


def _parts(whole: Source) -> Iterator[Source]:
    """Each part keeps its line numbers."""
    lines_before = 0
    for text in re.split(r"^// -----[ \t]*$", whole.text, flags=re.MULTILINE):
        yield Source("\n" * lines_before + text, whole.name)
        lines_before += text.count("\n")


def _optimised(module: ModuleOp, arguments: Namespace, options: Options) -> str:
    verify(module)
    if not arguments.passes and arguments.patterns:
        rewriting.apply_own_rules(module, options)
    entries = [function for function in functions_of(module).values() if is_public(function)]
    try:
        Compilation(module, entries, options).run(arguments.passes or ())
    except ValueError:  # From xDSL, in the passes that count on `--inline` to refuse several blocks.
        for function in functions_of(module).values():
            only_block(function)
        raise
    if arguments.strict and (faults := list(_gradient_ops_left(module))):
        raise LoweringError(*faults)
    return print_mlir(module, arguments.print_debuginfo)


def _gradient_ops_left(module: ModuleOp) -> Iterator[Diagnostic]:
    for op in module.walk():
        if in_family(op, "training") or _GRADIENT_NAME.search(op_name(op).partition(".")[2]):
            advice = (
                "--lower-gradients replaces it, or else a rule of your own"
                if isinstance(op, TableOp)
                else "gradlower does not know it; declare it with `op` in a --patterns file"
            )
            yield at_op(op, f"the gradient op '{op_name(op)}' is left", [note(advice)])
