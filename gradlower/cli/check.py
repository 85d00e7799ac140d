"""Tests rules numerically: yours, or with no file all the built-in ones.

A rule is compared with the meaning of what it replaces, and a gradient with the
numerical derivative. The exit status is 1 if a rule is wrong or never fired.

examples:
  gradlower check mine.rules
  gradlower check --gradients forward.mlir
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from gradlower.api.checks import checked
from gradlower.api.gradients import check_gradients
from gradlower.cli.common import add_rule_flags, add_signature_flag, own_rules
from gradlower.cli.grad import add_wrt_flag, wrt_of
from gradlower.cli.progress import Progress
from gradlower.frontends.arrays import read_npz


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("rules", nargs="*", type=Path, metavar="RULES", help=".rules or .td files")
    parser.add_argument(
        "--example",
        action="append",
        default=[],
        type=Path,
        metavar="PROGRAM",
        help="MLIR with ops to try the rules on, where the samples do not reach them; may be repeated",
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="say what each rule was compared with")
    add_rule_flags(parser)
    parser.add_argument(
        "--gradients", type=Path, metavar="PROGRAM", help="check the gradient of a program instead"
    )
    parser.add_argument(
        "--inputs", type=Path, metavar="IN.npz", help="the point for --gradients; random by default"
    )
    add_wrt_flag(parser)
    add_signature_flag(parser)
    parser.set_defaults(usage_error=parser.error)


def execute(arguments: Namespace) -> int:
    if arguments.gradients and (arguments.example or arguments.fast_math):
        arguments.usage_error("--example and --fast-math are for checking rules, not for --gradients")
    if not arguments.gradients and (arguments.inputs or arguments.wrt or arguments.signature):
        arguments.usage_error("--inputs, --wrt and --signature need --gradients")
    arguments.patterns += arguments.rules
    rules = own_rules(arguments) if arguments.patterns else None
    if arguments.gradients:
        inputs = read_npz(arguments.inputs) if arguments.inputs else None
        with Progress(True) as progress:
            progress.step = "checking the gradient"
            found = check_gradients(
                arguments.gradients, inputs, wrt=wrt_of(arguments), signature=arguments.signature, rules=rules
            )
        print(found)
        return int(not found.passed)
    with Progress(True) as progress:

        def on_rule(number: int, total: int) -> None:
            progress.step = f"checking rule {number} of {total}"

        report = checked(rules, arguments.example, arguments.fast_math, on_rule)
    for verdict in report.verdicts:
        if arguments.verbose and not verdict.explanation:
            print(verdict)
    print(report)
    return int(not report.passed)
