"""The rewrite driver: one walk through a function that brings each op to normal form before the next.

Operands are therefore final when an op is matched, and what was inferred about them never goes stale.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, OpResult, SSAValue

from gradlower.analysis.facts import Facts
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import TableOp, discardable_attributes, effect_of, inherit, set_type
from gradlower.dialects.sizes import IllTyped
from gradlower.dialects.table import Effect
from gradlower.dialects.tensor import Tensor
from gradlower.errors import Diagnostic, InputError, RuleError, note
from gradlower.rules.adoption import adopted
from gradlower.rules.builder import Builder, Settings
from gradlower.rules.firing import Replacement, try_rule
from gradlower.rules.history import Firing, History, is_users, was_lowered, was_undone
from gradlower.rules.library import Rules, is_simplification
from gradlower.rules.matcher import operand_sources
from gradlower.rules.model import Rule
from gradlower.rules.recipes import CachedRewriter

# The budget for one op of the input: how often its replacement may itself be replaced, and firings in all.
MAX_DEPTH = 200
MAX_FIRINGS = 200_000
_NO_REMARKS: frozenset[Any] = frozenset()


@dataclass(frozen=True)
class Stage:
    """The rules of one walk."""

    rules: Rules
    # Tried last, and only on an op that is illegal and that none of the `conversions` would make legal.
    fallback: Rules = field(default_factory=Rules)
    is_illegal: Callable[[TableOp, Facts], object] = lambda op, facts: True
    conversions: Rules = field(default_factory=Rules)
    keeps_dead_ops: bool = False  # Those that lose their last user to a rewrite.
    simplifies: bool = False  # Folds constants, merges equal ops and drops dead ones.
    refines_signature: bool = False  # Lets the function's result types follow what is inferred.
    constant: str = "tf.Const"  # The op that a new constant ends up as.


def rewrite(function: FuncOp, stage: Stage, settings: Settings, facts: Facts | None = None) -> bool:
    """Applies `stage` to a function, and says whether a rule fired. Shared `facts` save inference."""
    walk = Walk(stage, settings, facts or Facts())
    with adopted(function, stage.rules):
        for block in function.body.blocks:
            walk.run(block)
    if stage.refines_signature:
        function.update_function_type()
    return walk.has_fired


def reasons(op: TableOp, rules: Rules, settings: Settings, facts: Facts) -> list[Diagnostic]:
    """A note for each rule that declines `op`."""
    notes = []
    for rule in rules.for_op(op.row):
        outcome = try_rule(rule, op, facts, settings)
        if isinstance(outcome, str):
            notes.append(note(f"rule '{rule.name}' declined: {outcome}", rule.span.location))
        else:
            obstacle = _why_added_op_illegal(outcome.builder) or "another rule undoes it"
            outcome.builder.discard()
            notes.append(note(f"rule '{rule.name}' applies, but {obstacle}", rule.span.location))
    return notes


def _why_added_op_illegal(builder: Builder) -> str | None:
    """What the target has against a new op that a user declared, which then goes back to its formula."""
    why_illegal = builder.settings.why_illegal
    found = (why_illegal and why_illegal(op, builder.facts) for op in builder.ops if op.row.formula)
    return next(filter(None, found), None)


def is_dead(op: Operation) -> bool:
    return effect_of(op) is not Effect.WRITE and all(result.first_use is None for result in op.results)


def _remove(op: Operation, facts: Facts | None) -> None:
    op.detach()
    op.drop_all_references()
    if facts:
        facts.forget(op)


def erase(op: Operation, facts: Facts | None = None) -> None:
    """Removes an op whose results are unused, and the ops that served it alone."""
    pending = [op]
    while pending:
        if (dead := pending.pop()).parent is None:
            continue
        producers = [operand.op for operand in dead.operands if isinstance(operand, OpResult)]
        _remove(dead, facts)
        pending += filter(is_dead, producers)


def drop_dead_ops(block: Block, facts: Facts | None = None) -> None:
    for op in filter(is_dead, reversed(list(block.ops))):
        _remove(op, facts)


def _identity(op: TableOp, operands: Sequence[SSAValue], results: Sequence[Tensor]) -> Hashable:
    """A key that is equal for ops that compute the same, on the same device and with the same remarks."""
    remarks = frozenset(discardable_attributes(op).items()) if op.attributes else _NO_REMARKS
    if "constant" in op.row.families:
        constant = results[0]
        value: Any = op.properties["value"]
        content = value if constant.value is None else value.data.data
        return op.row, remarks, constant.dtype, constant.shape, content
    ordered = frozenset(operands) if "commutative" in op.row.families else operands
    return op.row, remarks, ordered, *op.attrs.values(), *[tensor.dtype for tensor in results]


def _has_remarks(op: TableOp) -> bool:
    return bool(op.attributes and discardable_attributes(op))


def _is_native(op: object) -> bool:
    return isinstance(op, TableOp) and op.row.native is not None


class Walk:
    def __init__(self, stage: Stage, settings: Settings, facts: Facts) -> None:
        self._stage, self._settings, self._facts = stage, settings, facts
        self._equal_ops: dict[Hashable, TableOp] = {}
        self._constants: dict[Hashable, TableOp] = {}
        self._history: dict[Operation, History] = {}  # What led to each new op.
        self._tracked: list[SSAValue] = []
        self._firings = 0
        self.has_fired = False

    def run(self, block: Block) -> None:
        if self._stage.simplifies:
            drop_dead_ops(block, self._facts)
        self._equal_ops, self._constants = {}, {}
        self._facts.start_over()
        self._facts.passed(block.args)
        self._walk_from(block.first_op)

    def append(self, block: Block, ops: Sequence[Operation], values: Sequence[SSAValue]) -> list[SSAValue]:
        """Adds ops to a block that this walk has reached the end of, and gives what became of `values`."""
        self._tracked = list(values)
        block.add_ops(ops)
        self._walk_from(ops[0] if ops else None)
        return self._tracked

    def _walk_from(self, op: Operation | None) -> None:
        while op is not None:
            if isinstance(op, TableOp) and (replacement := self._replacement(op)):
                op = self._replace(op, replacement)
                continue
            self._facts.passed(op.results)
            for region in op.regions:
                for inner in region.blocks:
                    nested = Walk(self._stage, self._settings, Facts())
                    nested.run(inner)
                    self.has_fired |= nested.has_fired
            op = op.next_op

    def _replacement(self, op: TableOp) -> Replacement | None:
        facts, stage = self._facts, self._stage
        try:
            tensors = facts.infer(op)
        except IllTyped as error:
            raise InputError(at_op(op, f"'{op.name}' {error}")) from None
        results = facts.of(op.results)
        for value, tensor in zip(op.results, results, strict=True):
            if tensor.type is not value.type and not op.row.native and not self._is_pinned(value):
                set_type(value, tensor.type)
        if op.name == "tf.Cast" and self._is_bridge(op):
            return None
        operands = tuple(op.operands)
        key = _identity(op, operands, results) if stage.simplifies and op.row.effect is Effect.NONE else None
        if key and (replacement := self._merged(op, key) or self._folded(op, results)):
            return replacement
        if replacement := self._fired(op, operands, tensors):
            return replacement
        if key:
            self._equal_ops[key] = op
            if op.name == stage.constant and (content := results[0].content) and not _has_remarks(op):
                self._constants[content] = op
        return None

    def _fired(self, op: TableOp, operands: Sequence[SSAValue], tensors: list[Tensor]) -> Replacement | None:
        stage, row = self._stage, op.row
        has_fallback = stage.fallback.may_match(row) and stage.is_illegal(op, self._facts)
        if not has_fallback and not stage.rules.for_op(row):
            return None
        sources = operand_sources(operands, tensors)
        rules = stage.rules.candidates(row, sources)
        if not has_fallback and not rules:
            return None
        constants = {} if _has_remarks(op) else self._constants
        rewriter = CachedRewriter(op, operands, tensors, self._facts, self._settings, constants)
        if replacement := self._first(rules, op, rewriter):
            return replacement
        if not has_fallback or any(map(rewriter.fires, stage.conversions.candidates(row, sources))):
            return None
        return self._first(stage.fallback.candidates(row, sources), op, rewriter, is_fallback=True)

    def _first(
        self, rules: Sequence[Rule], op: TableOp, rewriter: CachedRewriter, is_fallback: bool = False
    ) -> Replacement | None:
        history = self._history.get(op, ())
        for rule in rules:
            if history and self._stage.simplifies and was_undone(rule, op.operand_types, history):
                continue
            if replacement := rewriter.replacement(rule):
                if not self._is_step_back(op, rule, replacement, history):
                    self._account(
                        op, Firing(rule, op.operand_types, is_fallback or rule.is_formula), replacement
                    )
                    return replacement
                replacement.builder.discard()
        return None

    def _is_step_back(self, op: TableOp, rule: Rule, replacement: Replacement, history: History) -> bool:
        """Whether a rule rebuilds an op that had to be lowered, or simplifies a legal op to illegal ones."""
        facts, is_illegal, new = self._facts, self._stage.is_illegal, replacement.builder.ops
        if not history or not is_users(rule):
            return (
                is_simplification(rule)
                and not is_illegal(op, facts)
                and any(is_illegal(x, facts) for x in new)
            )
        if replacement.becomes:
            return was_lowered(replacement.becomes[0].name, op.operand_types, history)
        return any(was_lowered(x.name, x.operand_types, history) and is_illegal(x, facts) for x in new)

    def _merged(self, op: TableOp, key: Hashable) -> Replacement | None:
        twin = self._equal_ops.get(key)
        if twin is None or twin.parent is None:
            return None
        return Replacement(Builder(self._facts, op.location), list(twin.results))

    def _folded(self, op: TableOp, results: Sequence[Tensor]) -> Replacement | None:
        if "constant" in op.row.families or not results or any(x.constant is None for x in results):
            return None
        builder = Builder(self._facts, op.location)
        return Replacement(builder, [builder.constant(tensor) for tensor in results])

    def _account(self, op: TableOp, firing: Firing, replacement: Replacement) -> None:
        history = (*self._history.pop(op, ()), firing)
        self._firings = self._firings + 1 if len(history) > 1 else 1
        if len(history) > MAX_DEPTH or self._firings > MAX_FIRINGS:
            replacement.builder.discard()
            looping = dict.fromkeys(x.rule for x in history[len(history) // 2 :])
            names = ", ".join(f"'{rule.name}'" for rule in looping)
            notes = [note(f"rule '{rule.name}' keeps firing", rule.span.location) for rule in looping]
            cause = "undo or feed each other" if len(looping) > 1 else "matches its own result"
            raise RuleError(at_op(op, f"rewriting does not stop: {names} {cause}", notes))
        self._history.update(dict.fromkeys([op] if replacement.becomes else replacement.builder.ops, history))
        self.has_fired = True
        if self._settings.on_fire:
            self._settings.on_fire(firing.rule, op)

    def _replace(self, op: TableOp, replacement: Replacement) -> Operation | None:
        """Returns the next op to visit: the first new one, if there is any."""
        if replacement.becomes:
            op.become(*replacement.becomes)
            return op
        facts, builder = self._facts, replacement.builder
        for old, new in zip(op.results, replacement.values, strict=True):
            is_new = isinstance(new, OpResult) and new.op.parent is None
            if is_new:
                facts[new] = facts.joined(facts[old], facts[new])
            elif (known := facts[new].merged(facts[old])) is not facts[new]:
                facts[new] = known
            if new.type != old.type and self._is_pinned(old):
                if (
                    not is_new
                    or facts[new].constant is not None
                    or self._is_pinned(new)
                    or _is_native(new.owner)
                ):
                    new = builder.op("tf.Cast", new, DstT=facts[new].dtype)
                set_type(new, old.type)
            hint = new.name_hint
            old.replace_all_uses_with(new)
            new.name_hint = hint
            if old in self._tracked:
                self._tracked = [new if value is old else value for value in self._tracked]
        inserted = builder.insert_before(op, replacement.values)
        if op.attributes:
            inherit(inserted, discardable_attributes(op))
        following = op.next_op
        (_remove if self._stage.keeps_dead_ops else erase)(op, facts)
        return inserted[0] if inserted else following

    def _is_pinned(self, value: SSAValue) -> bool:
        """Whether a user that gradlower does not own relies on the exact type."""
        free: Sequence[type] = (TableOp, ReturnOp) if self._stage.refines_signature else (TableOp,)
        return any(not isinstance(x.operation, tuple(free)) or _is_native(x.operation) for x in value.uses)

    def _is_bridge(self, cast: TableOp) -> bool:
        """A cast that only restates a type for such a user."""
        (source,), (result,) = cast.operands, cast.results
        is_restatement = Tensor.of_type(source.type).dtype is self._facts[result].dtype
        return is_restatement and source.type != result.type and self._is_pinned(result)
