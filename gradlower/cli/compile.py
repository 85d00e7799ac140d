"""Compiles a program to a .tflite file that holds builtin ops only.

example:
  gradlower compile step.mlir -o step.tflite
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from gradlower import api
from gradlower.cli.common import add_pass_flags, add_signature_flag, pass_options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="SOURCE", help="an MLIR file")
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        type=Path,
        metavar="OUT",
        help="a .tflite file, or .mlir for the final IR",
    )
    add_signature_flag(parser)
    add_pass_flags(parser)


def execute(arguments: Namespace) -> None:
    with pass_options(arguments) as options:
        api.compile_with(api.load(arguments.source), arguments.output, arguments.signature, options)
