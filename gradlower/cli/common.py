"""The flags that several commands share."""

from __future__ import annotations

import sys
import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from gradlower.api.budgets import bytes_in
from gradlower.backends import DEFAULT_TARGET, target_named, target_names
from gradlower.dialects.locations import location_of
from gradlower.frontends.mlir.text import print_mlir
from gradlower.passes.compilation import Options
from gradlower.passes.target import Target
from gradlower.rules.library import Rules
from gradlower.rules.loading import load_rules
from gradlower.rules.model import Rule


def add_rule_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--patterns",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="rules and ops of your own, which win over the built-in ones; a file or a folder, repeatable",
    )
    parser.add_argument(
        "--fast-math", action="store_true", help="drop the guards for zeros, infinities and NaN"
    )


def add_signature_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--signature", metavar="NAME", help="the entry point, where there are several")


def add_pass_flags(parser: ArgumentParser) -> None:
    add_rule_flags(parser)
    parser.add_argument(
        "--target",
        default=DEFAULT_TARGET,
        metavar="TARGET",
        help=f"{', '.join(target_names())}, or a folder with a target.toml (default: %(default)s)",
    )
    parser.add_argument(
        "--memory",
        metavar="SIZE",
        help="compute tensors again to fit into so many bytes, such as 256k or 2M: "
        "the arena on micro, state and scratch in c, planned tensors on litert",
    )
    parser.add_argument(
        "--print-ir-after-all", action="store_true", help="print the IR after each pass, to stderr"
    )
    parser.add_argument("--timing", action="store_true", help="say how long each pass took, on stderr")
    parser.add_argument("--trace", action="store_true", help="say which rule fires where, on stderr")
    parser.add_argument("--stats", action="store_true", help="say how often each rule fired, on stderr")


def own_rules(arguments: Namespace, target: Target | None = None) -> Rules:
    """The rules of `--patterns`, which may use the ops that the target's folder declares."""
    rules = load_rules(*arguments.patterns, (target or Target()).own_rules.declarations)
    for warning in rules.warnings:
        print(warning, file=sys.stderr)
    return rules


@contextmanager
def pass_options(arguments: Namespace) -> Iterator[Options]:
    """The options that `add_pass_flags` describes. Statistics and times are printed at the end."""
    firings: Counter[str] = Counter()
    times: dict[str, float] = {}
    start = time.perf_counter()

    def on_fire(rule: Rule, op: Operation) -> None:
        firings[rule.name] += 1
        if arguments.trace:
            place = location_of(op) or "gradlower"
            print(
                f"{place}: trace: rule '{rule.name}' ({rule.span.location}) rewrites '{op.name}'",
                file=sys.stderr,
            )

    def after_pass(name: str, module: ModuleOp, seconds: float) -> None:
        times[name] = times.get(name, 0) + seconds
        if arguments.print_ir_after_all:
            print(f"// -----// IR Dump After {name} //----- //\n{print_mlir(module)}", file=sys.stderr)

    # The middle's passes also run where the default target's back end has been deleted.
    is_deleted = arguments.target == DEFAULT_TARGET and DEFAULT_TARGET not in target_names()
    target = Target() if is_deleted else target_named(arguments.target)
    yield Options(
        own_rules(arguments, target),
        arguments.fast_math,
        target,
        on_fire if arguments.trace or arguments.stats else None,
        after_pass,
        memory=bytes_in(arguments.memory),
    )
    if arguments.stats:
        for name, count in [*firings.most_common(), ("firings in all", firings.total())]:
            print(f"{count:7}  {name}", file=sys.stderr)
    if arguments.timing:
        total = time.perf_counter() - start
        rest = [("reading, writing and the rest", total - sum(times.values())), ("in all", total)]
        for name, seconds in [*times.items(), *rest]:
            print(f"{seconds:8.3f} s {seconds / total:4.0%}  {name}", file=sys.stderr)
