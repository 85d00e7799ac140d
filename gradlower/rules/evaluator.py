"""Evaluates a rule's clauses and expressions: plain values are computed, and tensors become new ops."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from gradlower.analysis.facts import Facts
from gradlower.dialects.dtypes import F32, INEXACT, INTEGER, DType
from gradlower.dialects.operation import TableOp, create_op
from gradlower.dialects.sizes import IllTyped, Size, Unknown
from gradlower.dialects.table import Attributes, Row
from gradlower.dialects.tensor import Tensor
from gradlower.errors import RuleError, plural
from gradlower.rules import model
from gradlower.rules.budget import Budget, times
from gradlower.rules.builder import TENSOR_OPERATORS, VALUE_TYPES, Builder
from gradlower.rules.calls import as_lists
from gradlower.rules.helpers.tensors import same_shape
from gradlower.rules.irdl import native_results
from gradlower.rules.library import is_builtin, raising_rules
from gradlower.rules.matcher import Bindings, Matcher
from gradlower.rules.model import Expr, Function, Rule

_PLAIN_OPERATORS: dict[tuple[str, int], Callable[..., Any]] = {
    ("+", 2): operator.add,
    ("-", 2): operator.sub,
    ("*", 2): times,
    ("/", 2): operator.truediv,
    ("//", 2): operator.floordiv,
    ("@", 2): operator.matmul,
    ("%", 2): operator.mod,
    ("**", 2): lambda base, exponent: base ** (exponent if abs(exponent) <= 64 else float(exponent)),
    ("==", 2): operator.eq,
    ("!=", 2): operator.ne,
    ("<", 2): operator.lt,
    ("<=", 2): operator.le,
    (">", 2): operator.gt,
    (">=", 2): operator.ge,
    ("in", 2): lambda item, items: item in items,
    ("not in", 2): lambda item, items: item not in items,
    ("and", 2): lambda first, second: first and second,
    ("or", 2): lambda first, second: first or second,
    ("-", 1): operator.neg,
    ("not", 1): operator.not_,
    ("[]", 2): operator.getitem,
    ("[:]", 3): lambda items, start, end: items[start:end],
}
_MAX_CALL_DEPTH = 64
Expected = Sequence[Tensor] | None


class Declined(Exception):
    """The rule does not apply here. The argument says why."""


class Evaluator:
    def __init__(self, builder: Builder, checks_builtins: bool = True, is_formula: bool = False) -> None:
        self._builder = builder
        self._checks_builtins = checks_builtins
        self._is_formula = is_formula
        self._depth = 0
        self._budget = Budget()

    def replacement(self, rule: Rule, op: TableOp, bound: Bindings) -> list[SSAValue]:
        """The values that `rule` puts in place of the results of `op`. Raises Declined."""
        has_run = any(spec.repeats and spec.name for spec in op.row.results) or len(op.results) != 1
        named = [list(op.results)] if len(rule.results) == 1 and has_run else op.results
        bound.update(zip(rule.results, named, strict=False))
        self.run_clauses(rule.clauses, bound)
        expected = [self._builder.facts[result] for result in op.results]
        if len(rule.replacement) == 1:
            found = self.evaluate(rule.replacement[0], bound, expected)
            is_many = isinstance(found, list) and (has_run or any(isinstance(x, SSAValue) for x in found))
            values = found if is_many else [found]
        else:
            values = [self.evaluate(part, bound) for part in rule.replacement]
        if not op.results:
            return [value for value in values if isinstance(value, SSAValue)]
        dtypes = [tensor.dtype for tensor in expected] + [self._builder.dtype] * len(values)
        return [self.tensor(rule.replacement[0], *pair) for pair in zip(values, dtypes, strict=False)]

    def tensor(self, origin: Expr, value: Any, dtype: DType) -> SSAValue:
        """What `origin` evaluated to, as a tensor."""
        try:
            return self._builder.value(value, dtype)
        except Unknown as unknown:
            raise Declined(str(unknown)) from None
        except (IllTyped, ValueError) as error:
            raise origin.span.error(f"expected a tensor here: {error}") from None

    def run_clauses(self, clauses: Sequence[model.Clause], bound: Bindings) -> None:
        for clause in clauses:
            if isinstance(clause, model.Let):
                _unpack(clause.names, self.evaluate(clause.value, bound), clause.value, bound)
                continue
            for condition in _conjuncts(clause.condition):
                try:
                    holds = self._truth(condition, bound)
                except Declined as declined:
                    raise Declined(clause.reason or declined.args[0]) from None
                if not holds:
                    raise Declined(clause.reason or f"it needs `{condition.span.text}`")

    def evaluate(self, expr: Expr, bound: Bindings, expected: Expected = None) -> Any:
        """The value of `expr`. If that is the whole replacement, `expected` describes the root's results."""
        if type(expr) is model.Name:
            return bound[expr.name]
        if type(expr) is model.Literal:
            return expr.value
        try:
            self._budget.hold(value := self._compound(expr, bound, expected))
            return value
        except Unknown as unknown:
            raise Declined(f"{unknown} (in `{expr.span.text}`)") from None
        except (ArithmeticError, AttributeError, IllTyped, LookupError, TypeError, ValueError) as error:
            raise expr.span.error(str(error)) from None
        except RecursionError:
            raise expr.span.error("expressions and calls are nested too deeply") from None

    def _compound(self, expr: Expr, bound: Bindings, expected: Expected) -> Any:
        match expr:
            case model.Call():
                return self._call(expr, bound, expected)
            case model.Operator():
                return self._operator(expr, bound)
            case model.Conditional():
                branch = expr.then if self._truth(expr.condition, bound) else expr.otherwise
                return self.evaluate(branch, bound, expected)
            case model.ListOf():
                return self._spread(expr.items, bound)
            case model.Comprehension():
                return list(self._comprehension(expr, expr.loops, dict(bound)))
            case model.Field():
                record = self.evaluate(expr.record, bound)
                if isinstance(record, dict) and expr.name in record:
                    return as_lists(record[expr.name])
                if (
                    dataclasses.is_dataclass(record)
                    and not isinstance(record, SSAValue)
                    and expr.name[0] != "_"
                ):
                    return as_lists(getattr(record, expr.name))
                raise TypeError(f"there is no field '{expr.name}'")
        raise TypeError("`*` belongs in a list or among arguments")

    def _spread(self, items: Sequence[Expr], bound: Bindings) -> list[Any]:
        values = []
        for item in items:
            if type(item) is model.Star:
                values += self.evaluate(item.items, bound)
            else:
                values.append(self.evaluate(item, bound))
        return values

    def _comprehension(
        self, expr: model.Comprehension, loops: Sequence[tuple[Sequence[str], Expr]], bound: Bindings
    ) -> Iterator[Any]:
        if not loops:
            if expr.condition is None or self._truth(expr.condition, bound):
                yield self.evaluate(expr.item, bound)
            return
        (names, items), *inner = loops
        self._budget.take_steps(len(elements := self.evaluate(items, bound)))
        for item in elements:
            _unpack(names, item, items, bound)
            yield from self._comprehension(expr, inner, bound)

    def _truth(self, condition: Expr, bound: Bindings) -> bool:
        value = self.evaluate(condition, bound)
        if type(value) is bool:
            return value
        if isinstance(value, SSAValue) and (constant := self._builder.facts[value].constant) is not None:
            value = constant.all()
        if not isinstance(value, np.bool_):
            raise condition.span.error(
                "expected true or false at compile time; tf.SelectV2 chooses at run time"
            )
        return bool(value)

    def _operator(self, expr: model.Operator, bound: Bindings) -> Any:
        first = self.evaluate(expr.operands[0], bound)
        if isinstance(first, bool) and expr.symbol == ("or" if first else "and"):
            return first
        operands = [first, *[self.evaluate(operand, bound) for operand in expr.operands[1:]]]
        key = expr.symbol, len(operands)
        if key in TENSOR_OPERATORS and not VALUE_TYPES.isdisjoint(map(type, operands)):
            return self._emit(TENSOR_OPERATORS[key], operands, {}, None)
        if expr.symbol[0] == "[" and isinstance(first, SSAValue):
            raise TypeError("only lists have subscripts; tf.Slice cuts a tensor")
        if expr.symbol in ("==", "!=", "in", "not in") and self._needs_certainty(expr):
            _check_decided(first, operands[1] if expr.symbol.endswith("in") else operands[1:])
        return _PLAIN_OPERATORS[key](*operands)

    def _needs_certainty(self, expr: Expr) -> bool:
        """A rule may take "not known to be equal" for "unequal". An op's meaning cannot depend on that."""
        return self._is_formula and not is_builtin(expr)

    def _call(self, call: model.Call, bound: Bindings, expected: Expected) -> Any:
        arguments = self._spread(call.arguments, bound)
        if isinstance(call.callee, Row):
            attributes = {} if call.rest is None else dict(self.evaluate(call.rest, bound))
            attributes.update((name, self.evaluate(value, bound)) for name, value in call.keywords.items())
            return self._emit(call.callee, arguments, attributes, expected)
        if not isinstance(call.callee, Function):
            found = call.callee(self._builder, arguments)
            if getattr(call.callee, "function", None) is same_shape and self._needs_certainty(call):
                first, second = (list(x.dims) for x in self._builder.facts.of(arguments))
                _check_decided(first, [second])
            return found
        if self._depth == _MAX_CALL_DEPTH:
            raise call.span.error(f"calls of '{call.callee.name}' nest more than {_MAX_CALL_DEPTH} deep")
        return self.apply(call.callee, arguments, expected)

    def apply(self, function: Function, arguments: Sequence[Any], expected: Expected = None) -> Any:
        local = dict(zip(function.parameters, arguments, strict=True))
        clauses, body = function.definition
        self._budget.take_steps(1)
        self._depth += 1
        try:
            self.run_clauses(clauses, local)
            return self.evaluate(body, local, expected)
        finally:
            self._depth -= 1

    def _emit(self, row: Row, operands: Sequence[Any], attributes: Attributes, expected: Expected) -> Any:
        """A new op's result, or a list for an op that has none, several or a counted run of them."""
        try:
            if row.shape is None and not row.is_tf and (self._checks_builtins or expected is None):
                operands = self._builder.values_for(row, operands)
                expected = self._builtin_results(row, operands, attributes, expected) or expected
            elif row.formula or row.native:
                operands = self._builder.values_for(row, operands)
                expected = self._added_results(row, operands, attributes, expected)
                attributes = {name: x for name, x in attributes.items() if not row.is_typed_by(name)}
            results = self._builder.emit(row, operands, attributes, expected)
        except IllTyped as error:
            raise IllTyped(f"'{row.name}' {error}") from None
        return (
            results[0]
            if len(results) == 1 and not (row.results[0].repeats and row.results[0].name)
            else list(results)
        )

    def _added_results(
        self, row: Row, operands: Sequence[SSAValue], given: Attributes, expected: Expected
    ) -> Expected:
        """The results of an op that a user adds. Where its formula declines, so does the rule."""
        facts = self._builder.facts
        attributes = row.complete({name: x for name, x in given.items() if not row.is_typed_by(name)})
        if row.formula and (expected := row.infer(facts.of(operands), attributes)) is None:
            raise Declined(f"'{row.name}' does not apply: {row.why_untyped(facts.of(operands), attributes)}")
        if "like" in given and row.is_typed_by("like"):
            models = given["like"] if isinstance(given["like"], list) else [given["like"]]
            if not VALUE_TYPES.issuperset(map(type, models)):
                raise IllTyped("needs a tensor for `like`, or one for each result")
            expected = facts.of(models)
        if row.native and not row.formula:
            expected = expected and [Tensor(x.dtype, x.shape) for x in expected]
        return native_results(row, operands, attributes, expected) if row.native else expected

    def _builtin_results(
        self, row: Row, operands: Sequence[SSAValue], given: Attributes, expected: Expected
    ) -> list[Tensor] | None:
        facts, attributes = self._builder.facts, row.complete(given)
        named = attributes.get("out_type") or attributes.get("output_type")
        guess = Tensor(named or (facts[operands[0]].dtype if operands else self._builder.dtype))
        types = [Tensor(tensor.dtype).type for tensor in expected] if expected is not None else [guess.type]
        probe = create_op(row, operands, attributes, types)
        try:
            return infer_by_raising(probe, self._builder)
        finally:
            probe.drop_all_references()
            facts.forget(probe)


def infer_by_raising(op: TableOp, outer: Builder) -> list[Tensor] | None:
    """A builtin's results are those of the `tf` ops that it stands for. None if no rule raises it."""
    facts, rules = outer.facts, raising_rules().for_op(op.row)
    for rule in rules:
        for bound in Matcher(facts).matches(rule.pattern, op, {}):
            scratch = Builder(facts, None, literal_dtype(op, outer.facts))
            try:
                return [facts[value] for value in Evaluator(scratch).replacement(rule, op, bound)]
            except Declined:
                pass
            except RuleError as error:
                raise IllTyped(f"is ill-typed: {error.diagnostics[0].message}") from None
            finally:
                scratch.discard()
    spelt_out = (rule.pattern.operands for rule in rules)
    counts = {len(operands) for operands in spelt_out if model.BindRun not in map(type, operands)}
    if counts and len(op.operands) not in counts:
        raise IllTyped(f"takes {plural(max(counts), 'operand')}, not {len(op.operands)}")
    return None


def literal_dtype(op: TableOp, facts: Facts) -> DType:
    """The element type of literals that stand beside no tensor: that of the op's result, or of its data."""
    dtypes = (facts[value].dtype for value in (*op.results, *op.operands))
    return next((dtype for dtype in dtypes if dtype.is_numeric), F32)


def formula_dtype(operands: Sequence[Tensor]) -> DType:
    """The same in a formula: that of the op's first float operand, or else of its first integer one."""
    dtypes = (x.dtype for kinds in (INEXACT, INTEGER) for x in operands if x.dtype.kind in kinds)
    return next(dtypes, F32)


def _check_decided(value: Any, candidates: Sequence[Any]) -> None:
    """Raises Unknown if a value equals no candidate now, but may once the sizes are known."""
    if value not in candidates and any(_may_be_equal(value, x) for x in candidates):
        raise Unknown("a size is not known until run time")


def _may_be_equal(first: Any, second: Any) -> bool:
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(_may_be_equal, first, second))
    return isinstance(first, Size) or isinstance(second, Size) or bool(first == second)


def _conjuncts(condition: Expr) -> Sequence[Expr]:
    if isinstance(condition, model.Operator) and condition.symbol == "and":
        return [part for operand in condition.operands for part in _conjuncts(operand)]
    return (condition,)


def _unpack(names: Sequence[str], value: Any, origin: Expr, bound: Bindings) -> None:
    if len(names) == 1:
        bound[names[0]] = value
    elif isinstance(value, list) and len(value) == len(names):
        bound.update(zip(names, value, strict=True))
    else:
        raise origin.span.error(f"expected {len(names)} values, for {', '.join(names)}")
