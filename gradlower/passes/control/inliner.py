"""Copies a function's ops into the block at hand, for the values that it is called with."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

from xdsl.dialects.builtin import IntegerAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult, SSAValue

from gradlower.analysis.layouts import producer
from gradlower.analysis.slices import source_of
from gradlower.analysis.variables import variable_of
from gradlower.dialects.dtypes import VARIANT
from gradlower.dialects.functions import callees, returned
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import TableOp, discardable_attributes, effect_of, in_family, op_name
from gradlower.dialects.sizes import IllTyped, Unknown
from gradlower.dialects.state import READ
from gradlower.dialects.table import Effect
from gradlower.dialects.tensor import Tensor, canonical_forms
from gradlower.errors import InputError, LoweringError, note
from gradlower.passes.control.blocks import Blocks, Scope, block_of
from gradlower.passes.control.branches import lower_case, lower_if
from gradlower.passes.control.loops import Loop
from gradlower.passes.inlining import check_types
from gradlower.rules.evaluator import Declined
from gradlower.rules.firing import try_rule
from gradlower.rules.helpers.aggregates import fits

_ANY_VARIANT = Tensor(VARIANT, ()).type  # What a list declares of its items must not reach a merged op.


def needs_lowering(op: Operation) -> bool:
    return in_family(op, "control") or _is_variant_op(op)


def _is_variant_op(op: Operation) -> bool:
    if op.name in ("tf.ZerosLike", "tf.AddN"):
        return Tensor.of_type(op.results[0].type).dtype is VARIANT
    return in_family(op, "variant")


def is_aggregate(value: SSAValue) -> bool:
    return in_family(value.owner, "aggregate")


class Inliner:
    def __init__(self, blocks: Blocks, functions: Mapping[str, FuncOp]) -> None:
        self._blocks, self._facts, self._functions = blocks, blocks.facts, functions
        # For a list of items that a push made: its operands. A pop gives those back, and builds no new list.
        self._pushed_from: dict[SSAValue, list[SSAValue]] = {}

    def inline(self, function: FuncOp, arguments: Sequence[SSAValue], side: int = 0) -> list[SSAValue]:
        values = dict[SSAValue, SSAValue](zip(function.args, arguments, strict=True))
        self.inline_ops(list(function.body.ops)[:-1], values, side)
        return [values[result] for result in returned(function)]

    def inline_ops(
        self, ops: Sequence[Operation], values: dict[SSAValue, SSAValue], side: int = 0
    ) -> dict[SSAValue, SSAValue]:
        """Adds what became of the ops' results to `values`. control/optionals.rules explains `side`."""
        outer = self._blocks.location, self._blocks.remarks
        for op in ops:
            self._blocks.location = op.location
            self._blocks.remarks = discardable_attributes(op) if in_family(op, "control") else {}
            try:
                results = self._lowered(op, [values[operand] for operand in op.operands], side)
            except IllTyped as error:
                raise InputError(at_op(op, f"'{op_name(op)}' {error}")) from None
            except (Unknown, Declined) as error:
                cause, _, way_out = str(error).partition(" (in `")[0].partition("; ")
                advice = note(way_out or "export the program with fixed shapes")
                raise LoweringError(at_op(op, f"cannot lower '{op_name(op)}': {cause}", [advice])) from None
            values.update(zip(op.results, results, strict=True))
        self._blocks.location, self._blocks.remarks = outer
        return values

    def _lowered(self, op: Operation, operands: list[SSAValue], side: int) -> Sequence[SSAValue]:
        # An alias of a tensor of unknown rank may declare what nothing else tells.
        if op.name in ("tf.Identity", "tf.IdentityN") and all(
            self._facts[x].shape is not None for x in operands
        ):
            return operands
        if _is_variant_op(op):
            return self._variant_op(op, operands, side)
        if in_family(op, "control"):
            return self._control_op(op, operands)
        if any(map(is_aggregate, operands)):
            raise Declined(
                "it takes a list or an optional where only a tensor will do; "
                "stack the list, or take the optional's value, first"
            )
        return self._plain_op(op, operands)

    def _control_op(self, op: TableOp, operands: list[SSAValue]) -> Sequence[SSAValue]:
        functions = [self._functions[name] for name in callees(op)]
        if "cond" in op.attrs:
            cond, body = functions
            check_types(op, "passes", op.operands, cond.args, cond)
            _check_call(op, body, op.operands)
            check_types(op, "expects", op.results, body.args, body)
            return Loop(self._blocks, self.inline_ops, self._functions, cond, body).lower(operands)
        for function in functions:
            _check_call(op, function, op.operands[1:])
        is_paired = _is_paired(op)
        branches = [
            partial(self.inline, x, operands[1:], is_paired * (1 + at)) for at, x in enumerate(functions)
        ]
        if "branches" in op.attrs:
            return lower_case(self._blocks, operands[0], branches)
        return lower_if(self._blocks, self._blocks.call("truth_of", operands[0])[0], *branches)

    def _variant_op(self, op: Operation, operands: list[SSAValue], side: int) -> Sequence[SSAValue]:
        pushed = self._pushed_from.get(operands[0]) if op.name == "tf.TensorListPopBack" else None
        if pushed and all(map(block_of, pushed)) and _is_as_declared(self._facts[pushed[1]], op.results[1]):
            return pushed
        scope, copy = self._blocks.scopes[-1], _copy(op, operands)
        assert isinstance(copy, TableOp)
        if side and "side" in copy.row.attributes:
            copy.properties["side"] = IntegerAttr(side, 64)
        results = scope.walk.append(scope.block, [copy], copy.results)
        if copy.parent is not None:
            rules = self._blocks.stage.rules.for_op(copy.row)
            reasons = [str(try_rule(rule, copy, self._facts, self._blocks.settings)) for rule in rules]
            raise Declined(next((x for x in reversed(reasons) if "; " in x), reasons[-1]))
        if op.name == "tf.TensorListPushBack" and producer(results[0]) == "tf._Items":
            self._pushed_from[results[0]] = operands
        return results

    def _plain_op(self, op: Operation, operands: list[SSAValue]) -> Sequence[SSAValue]:
        scopes, is_pure = self._blocks.scopes, effect_of(op) is Effect.NONE
        depth = 0 if is_pure and not operands else len(scopes) - 1
        key = op, canonical_forms(self._facts[operand] for operand in operands)
        if (results := scopes[depth].folded.get(key)) and all(map(block_of, results)):
            return results
        results = self._placed(op, operands, depth)
        if is_pure and key[1] is not None and (not operands or all(self._facts[x].is_known for x in results)):
            scopes[depth].folded[key] = results
        else:
            self._blocks.op_count += 1
        return results

    def _placed(self, op: Operation, operands: list[SSAValue], depth: int) -> Sequence[SSAValue]:
        """Copies an op into the scope at `depth` or, if it is loop-invariant there, further out."""
        scope = self._blocks.scopes[depth]
        if scope.hoisted is None or not self._is_invariant(op, operands, scope):
            return scope.walk.append(scope.block, [copy := _copy(op, operands)], copy.results)
        if (key := (op, *operands)) not in scope.hoisted:
            scope.hoisted[key] = self._placed(op, operands, depth - 1)
        return scope.hoisted[key]

    def _is_invariant(self, op: Operation, operands: list[SSAValue], body: Scope) -> bool:
        """The loop may not run at all, so the op must not be able to fail, as on an index or a size."""
        if any(block_of(operand) is body.block for operand in operands):
            return False
        tensors = [self._facts[operand] for operand in operands]
        if op.name == READ:
            held = tensors[0].holds
            return variable_of(operands[0]) is not None and held is not None and held.is_static
        is_safe = all(x.is_static and (x.dtype.kind == "float" or x.constant is not None) for x in tensors)
        return is_safe and effect_of(op) is Effect.NONE and any(x.constant is None for x in tensors)


def _is_as_declared(tensor: Tensor, result: SSAValue) -> bool:
    return tensor.shape is not None and fits(tensor, Tensor.of_type(result.type))


def _copy(op: Operation, operands: Sequence[SSAValue]) -> Operation:
    types = op.result_types
    copy = op.create(
        operands=operands,
        result_types=[_ANY_VARIANT if Tensor.of_type(x).dtype is VARIANT else x for x in types]
        if _is_variant_op(op)
        else types,
        properties=dict(op.properties),
        attributes=dict(op.attributes),
        regions=[region.clone() for region in op.regions],
        location=op.location,
    )
    if isinstance(op, TableOp) and isinstance(copy, TableOp):
        copy.remember(op.attrs)
    return copy


def _is_paired(branch: TableOp) -> bool:
    """False if an optional among the operands visibly comes from a branch that has another selector."""
    selector, *arguments = map(source_of, branch.operands)
    optionals = (x for x in arguments if isinstance(x, OpResult) and Tensor.of_type(x.type).dtype is VARIANT)
    branches = (
        x.op for x in optionals if isinstance(x.op, TableOp) and callees(x.op) and "cond" not in x.op.attrs
    )
    return all(source_of(other.operands[0]) is selector for other in branches)


def _check_call(op: Operation, function: FuncOp, arguments: Sequence[SSAValue]) -> None:
    check_types(op, "passes", arguments, function.args, function)
    check_types(op, "expects", op.results, returned(function), function)
