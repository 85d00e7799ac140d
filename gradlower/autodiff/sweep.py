"""The reverse sweep: from the gradients of a function's results to those of its arguments."""

from __future__ import annotations

import itertools
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from gradlower.autodiff.activity import Activity
from gradlower.autodiff.draft import Draft
from gradlower.autodiff.effects import Effects
from gradlower.autodiff.formulas import contributions, zeros_like
from gradlower.dialects.functions import functions_of, returned
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import TableOp, discardable_attributes, inherit, op_name
from gradlower.errors import LoweringError, note
from gradlower.passes.compilation import Options
from gradlower.rules.adoption import how_to_declare
from gradlower.rules.driver import reasons
from gradlower.rules.firing import try_rule
from gradlower.rules.library import builtin_rules

Terms = list[tuple[SSAValue, SSAValue]]  # Values, each with one term of its gradient.
Pullback = Callable[["Sweep", TableOp, Sequence[SSAValue | None]], Terms]


@dataclass(frozen=True)
class Backward:
    """The gradient of a branch or a loop body. It takes the upstream gradients, then what it `needs`."""

    function: FuncOp
    needs: list[SSAValue]  # Values of the forward function: arguments, and what cannot be recomputed.
    reached: set[int]  # The arguments whose gradient is not a symbolic zero.


class Differentiator:
    """The state that a module's sweeps share. `pullbacks` differentiate the ops that call functions."""

    def __init__(
        self, module: ModuleOp, entry: FuncOp, options: Options, pullbacks: Mapping[str, Pullback]
    ) -> None:
        self._module, self.pullbacks = module, pullbacks
        self.functions = functions_of(module)
        self.options = options
        self.rules = options.rules + builtin_rules("gradients")
        self.activity = Activity(self.functions, self.rules)
        self.effects = Effects(self.functions, entry)

    def draft(self, origin: FuncOp, role: str) -> Draft:
        """A new private function, named after `origin`."""
        stem = f"{origin.sym_name.data}_{role}"
        names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        draft = Draft(next(name for name in names if name not in self.functions), origin.location)
        self.functions[draft.function.sym_name.data] = draft.function
        self._module.body.block.add_op(draft.function)
        return draft

    def backward(
        self, function: FuncOp, varying: Iterable[int], seeded: Sequence[int], wanted: Sequence[int]
    ) -> Backward:
        """The function that maps the gradients of the `seeded` results to those of the `wanted` arguments."""
        draft = self.draft(function, "vjp")
        arguments = draft.arguments_like(function.args)
        copies = draft.copy(function, arguments)
        once = [op for op in draft.ops if not self.effects.is_repeatable(op)]
        results = [copies[returned(function)[index]] for index in seeded]
        sweep = Sweep(self, draft, [arguments[index] for index in varying])
        sweep.run(draft.ops, [(result, draft.upstream_argument(result)) for result in results])
        reached = {index for index, argument in enumerate(arguments) if sweep.gradient(argument)}
        draft.finish([sweep.gradient_or_zeros(arguments[index]) for index in wanted])

        # The needs follow the upstream gradients, in place of the forward arguments and the unrepeatable ops.
        if replaced := next((op for op in once if op.parent is None), None):
            raise _nested_effects_error(replaced)
        for op in once:
            op.operands = ()
        self.effects.drop_unused(draft.block, keeps_checks=False)
        given = {*arguments, *(result for op in once for result in op.results)}
        needs = [original for original, copy in copies.items() if copy in given and copy.first_use]
        for original in needs:
            copies[original].replace_all_uses_with(draft.argument(original.type))
        for op in once:
            draft.block.erase_op(op)
        for argument in draft.block.args[: len(arguments)]:
            draft.block.erase_arg(argument)
        draft.function.update_function_type()
        return Backward(draft.function, needs, reached)


def _nested_effects_error(op: Operation) -> LoweringError:
    message = (
        f"cannot differentiate this '{op_name(op)}': it lies inside another loop or branch, "
        "and draws random numbers or changes variables"
    )
    return LoweringError(
        at_op(op, message, [note("use stateless random ops, or move the updates out of it")])
    )


class Sweep:
    """Appends gradient ops to a draft. A value with no entry here has a gradient of zero."""

    def __init__(self, differentiator: Differentiator, draft: Draft, inputs: Iterable[SSAValue]) -> None:
        self.differentiator, self.draft = differentiator, draft
        self.active = set(inputs)
        self._terms: dict[SSAValue, list[SSAValue]] = defaultdict(list)

    def run(self, ops: Sequence[Operation], seeds: Iterable[tuple[SSAValue, SSAValue]]) -> None:
        """Carries the seeds, each a value and its gradient, back through `ops`."""
        self.differentiator.activity.spread(ops, self.active)
        self._add(seeds)
        for op in reversed(ops):
            upstream = [self.gradient(result) for result in op.results]
            if any(upstream):
                _warn_of_custom_gradient(op)
                self._add(self._pull_back(op, upstream))

    def gradient(self, value: SSAValue) -> SSAValue | None:
        terms = self._terms[value]
        if len(terms) > 1:
            terms[:] = self.draft.emit("tf.AddN", terms, [self.draft.facts[value].type])
        return terms[0] if terms else None

    def gradient_or_zeros(self, value: SSAValue) -> SSAValue:
        return self.gradient(value) or self.zeros(value)

    def zeros(self, like: SSAValue) -> SSAValue:
        builder = self.draft.builder()
        zeros = zeros_like(builder, like)
        self.draft.append(builder, [zeros])
        return zeros

    def _add(self, terms: Iterable[tuple[SSAValue, SSAValue]]) -> None:
        for value, term in terms:
            if value in self.active:
                self._terms[value].append(term)

    def _pull_back(self, op: Operation, upstream: list[SSAValue | None]) -> Terms:
        if isinstance(op, TableOp):
            if pullback := self.differentiator.pullbacks.get(op.name):
                return pullback(self, op, upstream)
            if rules := self.differentiator.rules.gradients(op.row):
                settings = self.differentiator.options.settings
                found = contributions(op, rules, upstream, self.active, self.draft.facts, settings)
                made = self.draft.append(found.builder, (term for _, term in found.terms))
                inherit(made, discardable_attributes(op))
                return found.terms + self._through_lowering(op, upstream, found.from_lowering)
        raise _no_rule_error(op)

    def _through_lowering(
        self, op: TableOp, upstream: Sequence[SSAValue | None], operands: Collection[SSAValue]
    ) -> Terms:
        if not operands:
            return []
        options, facts = self.differentiator.options, self.draft.facts
        rules = builtin_rules("lower")
        for rule in rules.for_op(op.row):
            if not isinstance(lowered := try_rule(rule, op, facts, options.settings), str):
                inner = Sweep(self.differentiator, self.draft, operands)
                seeds = [(y, dy) for y, dy in zip(lowered.values, upstream, strict=True) if dy]
                inherit(
                    made := self.draft.append(lowered.builder, lowered.values), discardable_attributes(op)
                )
                inner.run(made, seeds)
                return [(x, dx) for x in dict.fromkeys(operands) if (dx := inner.gradient(x))]
        message = f"cannot differentiate '{op.name}': its gradient is that of its lowering, and none fits"
        raise LoweringError(at_op(op, message, reasons(op, rules, options.settings, facts)))


def _warn_of_custom_gradient(op: Operation) -> None:
    """A custom gradient is no error, since many only restate the derivative, as that of tf.nn.silu does."""
    if (mark := op.attributes.get("_gradient_op_type")) and str(mark).startswith('"CustomGradient'):
        message = "an export leaves out the function of this tf.custom_gradient, so its forward ops count"
        way_out = note("if that is another gradient, take it with tf.GradientTape before you export")
        warnings.warn(str(replace(at_op(op, message, [way_out]), severity="warning")), stacklevel=1)


def _no_rule_error(op: Operation) -> LoweringError:
    ways_out = "keep it off the path with tf.stop_gradient or --wrt"
    if op.name == "tf.ReadVariableOp":
        ways_out = "it may read what was computed from the inputs; use that value itself, or tf.stop_gradient"
    elif not isinstance(op, TableOp):
        ways_out = f"{how_to_declare(op).message}, or {ways_out}"
    elif op.row.is_tf:
        ways_out = f"write a `gradient` rule and pass it with --patterns, or {ways_out}"
    return LoweringError(at_op(op, f"'{op_name(op)}' has no gradient rule", [note(ways_out)]))
