"""The passes that are sets of rules."""

from __future__ import annotations

from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from gradlower.dialects.functions import callees
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import TableOp
from gradlower.errors import LoweringError
from gradlower.passes.options import Options
from gradlower.rules.driver import Stage, reasons, rewrite
from gradlower.rules.facts import Facts
from gradlower.rules.library import Rules, builtin_rules, legalizing_rules
from gradlower.rules.model import Rule
from gradlower.targets import target_named

# A later walk finds what an earlier one made possible, such as a value that has lost its second use.
_MAX_WALKS = 4


def _functions(module: ModuleOp) -> list[FuncOp]:
    return [op for op in module.walk() if isinstance(op, FuncOp) and not op.is_declaration]


def _is_for_training_op(rule: Rule) -> bool:
    return "training" in rule.pattern.row.families


def apply_own_rules(module: ModuleOp, options: Options) -> None:
    for function in _functions(module):
        rewrite(function, Stage(options.own_rules), options.settings())


def lower_gradients(module: ModuleOp, options: Options) -> None:
    """Replaces gradient, loss and optimiser ops with arithmetic. Forward ops stay."""
    rules, settings = (
        options.own_rules + builtin_rules("lower").where(_is_for_training_op),
        options.settings(),
    )
    faults = [
        at_op(op, f"cannot lower '{op.name}' outside a function; put it in a func.func")
        for op in module.ops
        if isinstance(op, TableOp) and "training" in op.row.families
    ]
    for function in _functions(module):
        facts = Facts()
        rewrite(function, Stage(rules), settings, facts)
        for op in function.walk():
            if isinstance(op, TableOp) and "training" in op.row.families:
                faults.append(at_op(op, f"cannot lower '{op.name}'", reasons(op, rules, settings, facts)))
    if faults:
        raise LoweringError(*faults)


def simplify(module: ModuleOp, options: Options) -> None:
    """Folds constants, merges equal ops, drops dead ones and applies exact algebra."""
    stage = Stage(options.own_rules + builtin_rules("simplify"), simplifies=True)
    for function in _functions(module):
        facts = Facts()
        for _ in range(_MAX_WALKS):
            if not rewrite(function, stage, options.settings(), facts):
                break


def fallback_rules() -> Rules:
    """For an op that the target cannot run as it is: another way to compute it, or else its meaning."""
    return builtin_rules("targets/adapt") + builtin_rules("lower")


def legalize_function(
    function: FuncOp,
    options: Options,
    fallback: Rules,
    keeps_signature: bool = False,
    facts: Facts | None = None,
) -> Facts:
    """Lowers what the target lacks, tunes for it, and turns the `tf` ops into `tfl` ops."""
    facts, own, tuning = facts or Facts(), options.own_rules, target_named(options.target).tuning
    preferred = own.where(lambda rule: not rule.is_pair) + builtin_rules("simplify") + tuning
    legalizing = own + legalizing_rules()
    tuned = Stage(preferred, fallback, legalizing, simplifies=True, refines_signature=not keeps_signature)
    settings = options.settings(for_target=True)
    rewrite(function, tuned, settings, facts)
    # These wait for the second walk, because tuning merges sums and products, and so decides their length.
    rewrite(function, replace(tuned, rules=preferred + builtin_rules("targets/numerics")), settings, facts)
    fusing = tuning.where(lambda rule: rule.pattern.row.name.startswith("tfl."))
    legalized = replace(tuned, rules=legalizing + fusing, unless=Rules(), constant="tfl.pseudo_const")
    rewrite(function, legalized, settings, facts)
    return facts


def legalize_tfl(module: ModuleOp, options: Options) -> None:
    """Turns forward ops and arithmetic into `tfl` ops. Whatever has no rule stays, gradient ops included."""
    fallback = fallback_rules().where(lambda rule: not _is_for_training_op(rule))
    called = {name for op in module.walk() if not isinstance(op, TableOp) for name in callees(op)}
    for function in _functions(module):
        legalize_function(function, options, fallback, keeps_signature=function.sym_name.data in called)
