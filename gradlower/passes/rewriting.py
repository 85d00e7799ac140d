"""The passes that are sets of rules."""

from __future__ import annotations

from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from gradlower.analysis.facts import Facts
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import in_family
from gradlower.errors import LoweringError
from gradlower.passes.compilation import Compilation, Options
from gradlower.rules.driver import Stage, reasons, rewrite
from gradlower.rules.library import Rules, builtin_rules
from gradlower.rules.model import Rule

# A later walk finds what an earlier one made possible, such as a value that has lost its second use.
_MAX_WALKS = 4


def all_functions(module: ModuleOp) -> list[FuncOp]:
    return [op for op in module.walk() if isinstance(op, FuncOp) and not op.is_declaration]


def is_for_training_op(rule: Rule) -> bool:
    return "training" in rule.pattern.row.families


def apply_own_rules(module: ModuleOp, options: Options) -> None:
    for function in all_functions(module):
        rewrite(function, Stage(options.own_rules), options.settings)


def lower_gradients(compilation: Compilation) -> None:
    """Replaces gradient, loss and optimiser ops with arithmetic. Forward ops stay."""
    module, settings = compilation.module, compilation.options.settings
    rules = compilation.options.own_rules + builtin_rules("lower").where(is_for_training_op)
    faults = [
        at_op(op, f"cannot lower '{op.name}' outside a function; put it in a func.func")
        for op in module.ops
        if in_family(op, "training")
    ]
    for function in all_functions(module):
        facts = Facts()
        rewrite(function, Stage(rules), settings, facts)
        for op in function.walk():
            if in_family(op, "training"):
                faults.append(at_op(op, f"cannot lower '{op.name}'", reasons(op, rules, settings, facts)))
    if faults:
        raise LoweringError(*faults)


def simplify(compilation: Compilation) -> None:
    """Folds constants, merges equal ops, drops dead ones and applies exact algebra."""
    module, options = compilation.module, compilation.options
    stage = Stage(options.own_rules + builtin_rules("simplify"), simplifies=True)
    for function in all_functions(module):
        facts = Facts()
        for _ in range(_MAX_WALKS):
            if not rewrite(function, stage, options.settings, facts):
                break


def fallback_rules() -> Rules:
    """For an op that the target cannot run as it is: another way to compute it, or else its meaning."""
    return builtin_rules("targets/adapt") + builtin_rules("lower")


def lower_until_legal(compilation: Compilation) -> None:
    """Simplifies, tunes for the target, and lowers each op that the target cannot run."""
    stage = lowering_stage(compilation)
    if any(compilation.target.own_rules):  # A rule may fuse ops that are illegal each by itself.
        rewrite_all(compilation, replace(stage, fallback=Rules()))
    rewrite_all(compilation, stage)


def convert_to_listed(compilation: Compilation) -> None:
    """Applies a target's pairs to the ops that it does not list."""
    stage, own_ops = lowering_stage(compilation), compilation.target.tuning.declarations
    rewrite_all(compilation, replace(stage, rules=own_ops, fallback=stage.conversions, conversions=Rules()))


def lowering_stage(compilation: Compilation) -> Stage:
    own, target = compilation.options.own_rules, compilation.target
    return Stage(
        own.where(lambda rule: not rule.is_pair) + builtin_rules("simplify") + target.tuning,
        fallback=fallback_rules(),
        is_illegal=target.why_illegal,
        conversions=own + target.conversions,
        simplifies=True,
        refines_signature=True,
    )


def rewrite_all(compilation: Compilation, stage: Stage) -> None:
    for function in compilation.functions:
        rewrite(function, stage, compilation.settings, compilation.facts_of(function))
