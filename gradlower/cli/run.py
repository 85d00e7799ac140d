"""Evaluates a program with NumPy, before or after lowering.

example:
  gradlower run step.mlir --inputs in.npz -o out.npz
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from gradlower.api.outputs import Format
from gradlower.api.programs import run
from gradlower.cli.common import add_rule_flags, add_signature_flag, own_rules
from gradlower.cli.output import check_output_flag, write_output
from gradlower.frontends.arrays import npz_bytes, read_npz


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "program", type=Path, metavar="PROGRAM", help="a .tflite, .keras or MLIR file, or a SavedModel folder"
    )
    parser.add_argument(
        "--inputs", type=Path, metavar="IN.npz", help="arrays by argument name, or as arr_0, arr_1, ..."
    )
    parser.add_argument("-o", "--output", metavar="OUT.npz", help="the results, in order; printed by default")
    add_signature_flag(parser)
    add_rule_flags(parser)


def execute(arguments: Namespace) -> None:
    rules = own_rules(arguments)
    if arguments.output:
        check_output_flag(arguments.output, Format.NPZ, arguments.program, rules, arguments.inputs)
    results = run(
        arguments.program,
        read_npz(arguments.inputs) if arguments.inputs else {},
        signature=arguments.signature,
        rules=rules,
        fast_math=arguments.fast_math,
    )
    if arguments.output:
        write_output(arguments.output, npz_bytes(results))
    else:
        for name, array in results.items():
            print(f"{name}: {array.dtype}{list(array.shape)}\n{array}")
