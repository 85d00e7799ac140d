"""Runs a function at compile time: what is known folds, and the rest is emitted as ops on plain tensors."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, SSAValue

from gradlower.dialects.dtypes import BOOL
from gradlower.dialects.functions import callees
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import TableOp, create_op, effect_of, op_name
from gradlower.dialects.sizes import IllTyped, Unknown
from gradlower.dialects.table import Effect
from gradlower.dialects.tensor import Tensor
from gradlower.errors import InputError, LoweringError, note
from gradlower.passes.control.branches import Branch, branch
from gradlower.passes.control.emitter import Emitter
from gradlower.passes.control.invariants import may_assign
from gradlower.passes.control.loops import RolledLoop, unrolled
from gradlower.passes.control.pruning import steering
from gradlower.passes.control.values import Known, Leaf, Unsupported, Value
from gradlower.passes.control.variant_ops import VariantOp, is_variant_op
from gradlower.passes.inlining import check_types
from gradlower.rules.builder import Settings
from gradlower.rules.driver import Stage, Walk
from gradlower.rules.evaluator import Declined
from gradlower.rules.facts import Facts
from gradlower.rules.library import builtin_rules
from gradlower.targets import Target

_ALIASES = ("tf.Identity", "tf.IdentityN")


def needs_tracing(op: Operation) -> bool:
    return isinstance(op, TableOp) and ("control" in op.row.families or is_variant_op(op))


class Tracer:
    def __init__(self, emitter: Emitter, target: Target) -> None:
        self._emitter, self._target = emitter, target
        self._meanings = Stage(
            builtin_rules("lower").where(lambda rule: rule.pattern.row.kernel is None), refines_signature=True
        )
        self._folded: dict[Hashable, list[Tensor]] = {}
        # Errors that stand only if the trace in which they arose is the one that is kept.
        self.faults: list[Exception] = []

    def run(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        *ops, returned = block.ops
        values = self._run_ops(ops, dict(zip(block.args, arguments, strict=True)))
        return [values[operand] for operand in returned.operands]

    def _run_ops(self, ops: Sequence[Operation], values: dict[SSAValue, Value]) -> dict[SSAValue, Value]:
        outer_location = self._emitter.location
        for op in ops:
            self._emitter.location = op.location
            try:
                results = self._trace(op, [values[operand] for operand in op.operands])
            except IllTyped as error:
                raise InputError(at_op(op, f"'{op_name(op)}' {error}")) from None
            except Unsupported as error:
                raise _cannot_lower(op, error) from None
            except (Unknown, Declined) as error:
                raise _cannot_lower(op, Unsupported(error, "export the program with fixed shapes")) from None
            values.update(zip(op.results, results, strict=True))
        self._emitter.location = outer_location
        return values

    def _trace(self, op: Operation, operands: Sequence[Value]) -> Sequence[Value]:
        if op.name in _ALIASES and not any(map(self._is_unranked, operands)):
            return operands
        if not isinstance(op, TableOp) or not needs_tracing(op):
            return self._plain(op, operands)
        if is_variant_op(op):
            defer = lambda error: self.faults.append(_cannot_lower(op, error))  # noqa: E731
            return VariantOp(self._emitter, op, defer).results(operands)
        functions = [self._emitter.functions[name] for name in callees(op)]
        if "cond" in op.attrs:
            return self._loop(op, functions[0], functions[1], operands)
        for function in functions:
            _check_call(op, function, op.operands[1:], op.results)
        branches = [partial(self.run, function.body.block, operands[1:]) for function in functions]
        if "branches" in op.attrs:
            return self._case(operands[0].leaf, branches)
        return branch(self._emitter, self._as_bool(operands[0].leaf), *branches)

    def _as_bool(self, condition: Leaf) -> Leaf:
        if (tensor := self._emitter.describe(condition)).dtype is BOOL and tensor.shape == ():
            return condition
        return self._emitter.leaf(self._emitter.formula("truth_of", self._emitter.tensor(condition)))

    def _case(self, index: Leaf, branches: Sequence[Branch]) -> Sequence[Value]:
        """A chain of Ifs. The tests all come first, so that a gradient's Case shares them."""
        if not branches:
            raise IllTyped("has no branches")
        emitter, chain = self._emitter, branches[-1]
        for at in reversed(range(len(branches) - 1)):
            is_taken = emitter.leaf(emitter.op("tf.Equal", emitter.tensor(index), at))
            chain = partial(branch, emitter, is_taken, branches[at], chain)
        return chain()

    def _loop(self, op: TableOp, cond: FuncOp, body: FuncOp, values: Sequence[Value]) -> Sequence[Value]:
        _check_call(op, cond, op.operands, None)
        _check_call(op, body, op.operands, op.results)
        check_types(op, "expects", op.results, body.args, body)

        def test(values: Sequence[Value]) -> Leaf:
            if len(answers := self.run(cond.body.block, values)) != 1:
                raise IllTyped(f"needs one result from its condition, not {len(answers)}")
            if self._emitter.describe(answer := answers[0].leaf).shape != ():
                answer = self._emitter.leaf(self._emitter.op("tf.Reshape", self._emitter.tensor(answer), []))
            return self._as_bool(answer)

        steering_ops, following = steering(cond, body)

        def steer(values: Sequence[Value]) -> Sequence[Value]:
            found = self._run_ops(steering_ops, dict(zip(body.args, values, strict=True)))
            return [found[x] for x in following]

        step, earlier_faults = partial(self.run, body.body.block), len(self.faults)
        if (results := unrolled(self._emitter, values, test, steer, step)) is not None:
            return results
        del self.faults[earlier_faults:]
        early_reads = None if may_assign([cond, body], self._emitter.functions) else dict[str, SSAValue]()
        loop = RolledLoop(self._emitter, values, test, step, self.faults, early_reads)
        return loop.results(self._target.steps_per_turn)

    def _plain(self, op: Operation, operands: Sequence[Value]) -> Sequence[Value]:
        emitter = self._emitter
        leaves = [operand.leaf for operand in operands]
        results = self._infer(op, leaves)
        if effect_of(op) is Effect.NONE:
            if not operands and len(results) == 1:
                return [Value.of(Known.of(results[0], op))]
            if all(map(emitter.can_make, results)):
                return [Value.of(Known.of(result)) for result in results]
        copy = emitter.copy(op, [emitter.tensor(leaf) for leaf in leaves], results)
        return [Value.of(result) for result in copy.results]

    def _is_unranked(self, value: Value) -> bool:
        """Then an alias may declare what nothing else tells."""
        return isinstance(leaf := value.leaves.get(()), SSAValue) and self._emitter.facts[leaf].shape is None

    def _infer(self, op: Operation, leaves: Sequence[Leaf]) -> list[Tensor]:
        if not isinstance(op, TableOp):
            return [Tensor.of_type(result.type) for result in op.results]
        operands = [self._emitter.describe(leaf) for leaf in leaves]
        results = op.with_declared(op.row.infer(operands, op.attrs))
        is_index_arithmetic = (
            op.row.kernel is None
            and op.row.effect is Effect.NONE
            and "random" not in op.row.families
            and any(operand.value is not None for operand in operands)
            and all(x.dtype.kind in ("int", "bool") and x.value is None and x.is_static for x in results)
        )
        if not is_index_arithmetic:
            return results
        if (key := (op, *leaves)) not in self._folded:
            self._folded[key] = self._by_meaning(op, operands, results)
        return self._folded[key]

    def _by_meaning(self, op: TableOp, operands: Sequence[Tensor], results: Sequence[Tensor]) -> list[Tensor]:
        """An op without a kernel has known results if the ops that it stands for do."""
        block, facts = Block(arg_types=[operand.type for operand in operands]), Facts()
        for argument, operand in zip(block.args, operands, strict=True):
            facts[argument] = operand
        root = create_op(op.row, block.args, op.attrs, [result.type for result in results], op.location)
        block.add_ops([root, returned := ReturnOp(*root.results)])
        Walk(self._meanings, Settings(), facts).run(block)
        found = (facts[value] for value in returned.operands)
        return [new if new.value is not None else old for new, old in zip(found, results, strict=True)]


def _check_call(
    op: Operation, function: FuncOp, arguments: Sequence[SSAValue], results: Sequence[SSAValue] | None
) -> None:
    check_types(op, "passes", arguments, function.args, function)
    if results is not None and (returned := function.get_return_op()):
        check_types(op, "expects", results, returned.operands, function)


def _cannot_lower(op: Operation, error: Unsupported) -> LoweringError:
    cause, way_out = error.args
    return LoweringError(at_op(op, f"cannot lower '{op_name(op)}': {cause}", [note(way_out)]))
