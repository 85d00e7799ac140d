"""Gradients through branches and loops.

The backward program recomputes the branch that was taken, or each iteration from the loop variables that the
forward loop has pushed onto lists. What cannot be recomputed, such as a random draw, is kept as well.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, BlockArgument, OpResult, SSAValue

from gradlower.analysis.slices import passed_through
from gradlower.autodiff.activity import BRANCHES, LOOPS
from gradlower.autodiff.draft import Draft, without_value
from gradlower.autodiff.sweep import Backward, Sweep, Terms
from gradlower.autodiff.trips import trips_ahead
from gradlower.dialects.dtypes import BOOL, VARIANT
from gradlower.dialects.functions import callee_attributes, callees, returned
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import TableOp
from gradlower.dialects.sizes import Size
from gradlower.dialects.tensor import Tensor
from gradlower.errors import LoweringError

_FLAG = Tensor(BOOL, ()).type


def through_branches(sweep: Sweep, op: TableOp, upstream: Sequence[SSAValue | None]) -> Terms:
    selector, *arguments = op.operands
    differentiator = sweep.differentiator
    branches = [differentiator.functions[name] for name in callees(op)]
    varying = [index for index, argument in enumerate(arguments) if argument in sweep.active]
    seeds = {index: seed for index, seed in enumerate(upstream) if seed}
    backwards = [differentiator.backward(branch, varying, list(seeds), varying) for branch in branches]
    kept = [value for backward in backwards for value in backward.needs if isinstance(value, OpResult)]
    operands = [*seeds.values(), *arguments, *_kept_from_branches(sweep, op, branches, kept)]

    names = []
    for branch, backward in zip(branches, backwards, strict=True):
        draft = differentiator.draft(branch, "grad")
        incoming = draft.arguments_like(seeds.values())
        available = dict(
            zip([*branch.args, *kept], draft.arguments_like(operands[len(seeds) :]), strict=True)
        )
        names.append(draft.finish(_call(draft, backward, incoming, [available[x] for x in backward.needs])))
    inputs = [arguments[index] for index in varying]
    attributes = {**callee_attributes(op.row, names), "is_stateless": True}
    gradients = sweep.draft.emit(op.name, [selector, *operands], _types(inputs), **attributes)
    reached = {index for backward in backwards for index in backward.reached}
    terms = _terms(sweep, inputs, gradients)
    return [term for index, term in zip(varying, terms, strict=True) if index in reached]


def _kept_from_branches(
    sweep: Sweep, op: TableOp, branches: Sequence[FuncOp], kept: Sequence[SSAValue]
) -> Sequence[SSAValue]:
    """Makes the forward op return `kept` too. A branch gives zeros for the values of the others."""
    if not kept:
        return []
    names = []
    for branch in branches:
        draft = sweep.differentiator.draft(branch, "kept")
        copies = draft.copy(branch, draft.arguments_like(branch.args))
        extra = [copies.get(value) or _placeholder(draft, op, value) for value in kept]
        names.append(draft.finish([*(copies[value] for value in returned(branch)), *extra]))
    return _extended(sweep, op, [], _types(kept), callee_attributes(op.row, names))


def _placeholder(draft: Draft, op: TableOp, value: SSAValue) -> SSAValue:
    tensor = Tensor.of_type(value.type)
    if not tensor.dtype.is_numeric:
        raise _unkeepable(op, value)
    builder = draft.builder()
    shape = [1 if isinstance(size, Size) else size for size in tensor.shape or ()]
    zeros = builder.op("tf.Fill", shape, builder.value(0, tensor.dtype))
    draft.append(builder, [zeros])
    return zeros


def through_loop(sweep: Sweep, op: TableOp, upstream: Sequence[SSAValue | None]) -> Terms:
    differentiator, initial = sweep.differentiator, list(op.operands)
    body = differentiator.functions[op.attrs["body"]]
    varying = differentiator.activity.carried(
        op, frozenset(index for index, value in enumerate(initial) if value in sweep.active)
    )
    # A gradient that reaches another loop variable flows on from there in the iteration before.
    carried = [index for index, seed in enumerate(upstream) if seed]
    while not (backward := differentiator.backward(body, varying, carried, carried)).reached <= {*carried}:
        carried = sorted(backward.reached.union(carried))
    fixed = [x for x in backward.needs if isinstance(x, BlockArgument) and x.index in passed_through(body)]
    taped = [value for value in backward.needs if value not in fixed]
    seeds = [upstream[index] or sweep.zeros(op.results[index]) for index in carried]
    trips, *tapes = _taped_loop(sweep, op, taped)

    state = [trips, trips, *(body.args[index] for index in carried), *fixed, *tapes]
    test = differentiator.draft(differentiator.functions[op.attrs["cond"]], "grad")
    cond = test.finish(test.emit("tf.Less", test.arguments_like(state)[:2], [_FLAG]))
    step = differentiator.draft(body, "grad")
    done, total = step.arguments_like(state[:2])
    incoming = step.arguments_like(body.args[index] for index in carried)
    available: dict[SSAValue, SSAValue] = dict(zip(fixed, step.arguments_like(fixed), strict=True))
    rests = []
    for value, tape in zip(taped, step.arguments_like(tapes), strict=True):
        rest, available[value] = _pop(step, tape, value)
        rests.append(rest)
    outgoing = _call(step, backward, incoming, [available[value] for value in backward.needs])
    results = [step.incremented(done), total, *outgoing, *(available[value] for value in fixed), *rests]

    operands = [sweep.draft.zero(), trips, *seeds, *(initial[value.index] for value in fixed), *tapes]
    attributes = {**op.attrs, "cond": cond, "body": step.finish(results), "is_stateless": True}
    finals = sweep.draft.emit(op.name, operands, _types(state), **attributes)
    return _terms(sweep, [initial[index] for index in carried], finals[2 : 2 + len(carried)])


PULLBACKS = {**dict.fromkeys(BRANCHES, through_branches), **dict.fromkeys(LOOPS, through_loop)}


def _taped_loop(sweep: Sweep, op: TableOp, taped: Sequence[SSAValue]) -> Sequence[SSAValue]:
    """Makes the forward loop also return its trip count, and a list of each value in `taped`."""
    differentiator, outer = sweep.differentiator, sweep.draft
    starts = [outer.zero(op)]
    limit: SSAValue | int = -1
    if taped and (ahead := trips_ahead(differentiator, outer, op)):
        # A runtime may prepare a body that never runs, and then needs room for its one item.
        (limit,) = outer.emit("tf.Maximum", [ahead, 1], [ahead.type], op)
    for value in taped:
        item = _as_item(value)
        if not item.dtype.is_numeric:
            raise _unkeepable(op, value)
        tape = Tensor(VARIANT, (), holds=item).type
        starts += outer.emit("tf.EmptyTensorList", [_element_shape(item), limit], [tape], op)

    cond, body = (differentiator.functions[op.attrs[role]] for role in ("cond", "body"))
    test, step = differentiator.draft(cond, "taped"), differentiator.draft(body, "taped")
    condition = test.copy(cond, test.arguments_like(cond.args))[returned(cond)[0]]
    test.arguments_like(starts)
    copies = step.copy(body, step.arguments_like(body.args))
    trips, *tapes = step.arguments_like(starts)
    pushed = [_push(step, tape, copies[value], value) for tape, value in zip(tapes, taped, strict=True)]
    results = [*(copies[value] for value in returned(body)), step.incremented(trips), *pushed]
    functions = {"cond": test.finish([condition]), "body": step.finish(results)}
    return _extended(sweep, op, starts, _types(starts), functions)


def _as_item(value: SSAValue) -> Tensor:
    """A list cannot hold lists, so one goes onto a tape as the stack of its elements."""
    tensor = Tensor.of_type(value.type)
    if tensor.dtype is not VARIANT or (element := tensor.holds) is None:
        return tensor
    return Tensor(element.dtype, None if element.shape is None else (Size.fresh(), *element.shape))


def _push(draft: Draft, tape: SSAValue, item: SSAValue, like: SSAValue) -> SSAValue:
    if element := Tensor.of_type(like.type).holds:
        (item,) = draft.emit("tf.TensorListStack", [item, _element_shape(element)], [_as_item(like).type])
    return draft.emit("tf.TensorListPushBack", [tape, item], [tape.type])[0]


def _pop(draft: Draft, tape: SSAValue, like: SSAValue) -> tuple[SSAValue, SSAValue]:
    stored = _as_item(like)
    rest, item = draft.emit("tf.TensorListPopBack", [tape, _element_shape(stored)], [tape.type, stored.type])
    if element := Tensor.of_type(like.type).holds:
        (item,) = draft.emit("tf.TensorListFromTensor", [item, _element_shape(element)], [like.type])
    return rest, item


def _element_shape(tensor: Tensor) -> list[int] | int:
    return -1 if tensor.shape is None else [size if isinstance(size, int) else -1 for size in tensor.shape]


def _extended(
    sweep: Sweep,
    op: TableOp,
    operands: Sequence[SSAValue],
    types: Sequence[Attribute],
    functions: dict[str, Any],
) -> Sequence[SSAValue]:
    """Puts an op with more operands and results in the place of `op`, and gives the added results."""
    draft, attributes = sweep.draft, {**op.attrs, **functions}
    results = draft.emit(op.name, [*op.operands, *operands], [*op.result_types, *types], op, **attributes)
    for old, new in zip(op.results, results, strict=False):
        draft.facts[new] = draft.facts[old]
        old.replace_all_uses_with(new)
    draft.facts.passed(results)
    draft.block.erase_op(op)
    return results[len(op.results) :]


def _call(
    draft: Draft, backward: Backward, incoming: Sequence[SSAValue], needs: Sequence[SSAValue]
) -> list[SSAValue]:
    copies = draft.copy(backward.function, [*incoming, *needs])
    return [copies[value] for value in returned(backward.function)]


def _terms(sweep: Sweep, inputs: Sequence[SSAValue], gradients: Sequence[SSAValue]) -> Terms:
    """Each input with its gradient, which is recorded to have the same sizes."""
    facts, terms = sweep.draft.facts, list(zip(inputs, gradients, strict=True))
    for value, gradient in terms:
        facts[gradient] = without_value(facts[value])
    return terms


def _types(values: Iterable[SSAValue]) -> list[Attribute]:
    return [value.type for value in values]


def _unkeepable(op: TableOp, value: SSAValue) -> LoweringError:
    message = (
        f"cannot differentiate this '{op.name}': its gradient would have to keep a value of {value.type}"
    )
    return LoweringError(at_op(op, message))
