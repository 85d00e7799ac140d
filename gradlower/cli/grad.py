"""Builds the backward program of a forward one, by reverse mode.

The new entry function takes the old arguments, then one upstream gradient for each
float result. It returns a gradient for each float argument.

example:
  gradlower grad forward.mlir --wrt w -o backward.mlir
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from gradlower.api.gradients import grad
from gradlower.api.outputs import Format
from gradlower.api.programs import to_text
from gradlower.cli.common import add_rule_flags, add_signature_flag, own_rules
from gradlower.cli.output import check_output_flag, write_output
from gradlower.errors import InputError


def wrt_of(arguments: Namespace) -> list[str] | None:
    """The words of every use of `--wrt`, which commas may separate too."""
    return ",".join(arguments.wrt).split(",") if arguments.wrt else None


def add_wrt_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--wrt",
        nargs="+",
        action="extend",
        metavar="ARGUMENT",
        help="the arguments to differentiate for, by name or position; all float ones by default",
    )


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("program", type=Path, metavar="PROGRAM", help="an MLIR file or a float .tflite file")
    parser.add_argument(
        "-o", "--output", default="-", metavar="OUT.mlir", help="the output; standard output by default"
    )
    add_wrt_flag(parser)
    add_signature_flag(parser)
    add_rule_flags(parser)


def execute(arguments: Namespace) -> None:
    if arguments.output.endswith(".tflite"):
        raise InputError("`grad` writes MLIR text; name a .mlir file, and give that to `gradlower compile`")
    rules = own_rules(arguments)
    check_output_flag(arguments.output, Format.MLIR, arguments.program, rules)
    backward = grad(
        arguments.program,
        wrt=wrt_of(arguments),
        signature=arguments.signature,
        rules=rules,
        fast_math=arguments.fast_math,
    )
    write_output(arguments.output, to_text(backward).encode())
