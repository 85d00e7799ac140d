"""The flags that several commands share."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from gradlower.dialects.locations import location_of
from gradlower.formats.mlir import print_mlir
from gradlower.passes.options import Options
from gradlower.rules.library import Rules, load_rules
from gradlower.rules.model import Rule
from gradlower.targets import DEFAULT_TARGET, target_names


def add_rule_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--patterns",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="rules of your own, which win over the built-in ones; may be repeated",
    )
    parser.add_argument(
        "--fast-math", action="store_true", help="drop the guards for zeros, infinities and NaN"
    )


def add_signature_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--signature", metavar="NAME", help="the entry point, where there are several")


def add_pass_flags(parser: ArgumentParser) -> None:
    add_rule_flags(parser)
    parser.add_argument(
        "--target", choices=target_names(), default=DEFAULT_TARGET, help="the runtime to legalize for"
    )
    parser.add_argument(
        "--print-ir-after-all", action="store_true", help="print the IR after each pass, to stderr"
    )
    parser.add_argument("--trace", action="store_true", help="say which rule fires where, on stderr")
    parser.add_argument("--stats", action="store_true", help="say how often each rule fired, on stderr")


def own_rules(arguments: Namespace) -> Rules:
    rules = load_rules(*arguments.patterns)
    for warning in rules.warnings:
        print(warning, file=sys.stderr)
    return rules


@contextmanager
def pass_options(arguments: Namespace) -> Iterator[Options]:
    """The options that `add_pass_flags` describes. Statistics are printed at the end."""
    firings: Counter[str] = Counter()

    def on_fire(rule: Rule, op: Operation) -> None:
        firings[rule.name] += 1
        if arguments.trace:
            place = location_of(op) or "gradlower"
            print(
                f"{place}: trace: rule '{rule.name}' ({rule.span.location}) rewrites '{op.name}'",
                file=sys.stderr,
            )

    def print_ir(name: str, module: ModuleOp) -> None:
        print(f"// -----// IR Dump After {name} //----- //\n{print_mlir(module)}", file=sys.stderr)

    yield Options(
        own_rules(arguments),
        arguments.fast_math,
        arguments.target,
        on_fire if arguments.trace or arguments.stats else None,
        print_ir if arguments.print_ir_after_all else None,
    )
    if arguments.stats:
        for name, count in [*firings.most_common(), ("firings in all", firings.total())]:
            print(f"{count:7}  {name}", file=sys.stderr)
