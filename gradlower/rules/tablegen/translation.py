"""The translation of one `Pattern` record into a rule."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from gradlower.dialects.attributes import REQUIRED, Kind
from gradlower.dialects.dtypes import F32, I64, DType
from gradlower.dialects.sizes import IllTyped
from gradlower.dialects.table import Row, ValueSpec
from gradlower.errors import plural, suggest
from gradlower.rules import model
from gradlower.rules.helpers import HELPERS
from gradlower.rules.library import builtin_rules, conversion_rules
from gradlower.rules.mentions import builds, calls_in
from gradlower.rules.model import Expr, Literal, Name, Operator, OpPattern, Span
from gradlower.rules.tablegen import vocabulary
from gradlower.rules.tablegen.directives import cpp_element_type, is_directive, without_locations
from gradlower.rules.tablegen.lineage import Names, Unsupported
from gradlower.rules.tablegen.records import Argument, Dag, Record

_WRAPPERS = ("Constraint", "TypeConstraint", "AttrConstraint", "Type", "Attr", "ElementsAttrBase")
_SCALAR_ATTRIBUTES = {Kind.FLOAT: F32, Kind.INT: I64}
_TENSORS_OF = {
    "TensorOf": None,
    "TFL_TensorOf": None,
    "RankedTensorOf": "is_ranked",
    "StaticShapeTensorOf": "is_static",
}


class Translation:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._clauses: list[model.Clause] = []
        self._bound: dict[str, Expr] = {}  # What each `$name` stands for.
        self._typed_constants: list[Expr] = []
        self._scalar_types: dict[str, DType] = {}  # Of the attributes that can become constants.
        self._counter = 0
        self._builds_builtins = False
        self.benefit = 0  # As in MLIR: the number of ops matched.

    def rule(
        self, name: str, span: Span, source: Any, results: Sequence[Any], constraints: Sequence[Any]
    ) -> model.Rule:
        source = self._dag(source)
        if self._is_constant_op(source):
            raise Unsupported("gradlower converts constants itself")
        pattern = self._op_pattern(source, is_root=True)
        names = self._name_results(source, pattern.row)
        for constraint in map(self._dag, constraints):
            subjects = [self._expression(argument) for argument in constraint.arguments]
            self._require(constraint.operator, subjects, constraint.span)
        replacement = self._replacement([self._dag(without_locations(x)) for x in results], pattern.row)
        # Like a pair, a pattern that gives an op its own builtin must not stand in for that op's meaning.
        legalizes = self._builds_builtins and (
            "training" not in pattern.row.families or bool(conversion_rules().for_op(pattern.row))
        )
        rule = model.Rule(name, span, pattern, names, tuple(self._clauses), replacement, is_pair=legalizes)
        if self.benefit == 1 and pattern.row.kernel:
            _require_no_way_back(rule)
        return rule

    def _dag(self, value: Any) -> Dag:
        if isinstance(value, Dag) and isinstance(value.operator, Record):
            return value
        if isinstance(value, Record):
            raise Unsupported(f"gradlower does not know '{value.name}'")
        raise Unsupported("it has a value where `(Op ...)` belongs")

    def _row(self, dag: Dag) -> Row:
        rows = (self._names.row(record.name) for record in self._names.lineage(dag.operator))
        return next(filter(None, rows))

    def _is_constant_op(self, dag: Dag) -> bool:
        if is_constant := dag.operator.name in vocabulary.CONSTANT_OPS and len(dag.arguments) == 1:
            self._names.builtin(dag.operator)
        return is_constant

    def _fresh(self) -> str:
        self._counter += 1
        return f"%{self._counter}"

    def _split(self, dag: Dag, row: Row) -> tuple[list[tuple[Argument, ValueSpec]], dict[str, Argument]]:
        """Operands and attributes. Older files lack the last attributes, which then hold their defaults."""
        specs, order = vocabulary.declared_operands(row), vocabulary.attribute_order(row)
        given = [x for x in dag.arguments if not is_directive(x, "returnType")]
        required = [
            name for name, spec in row.attributes.items() if spec.default is REQUIRED and not spec.derived
        ]
        attributes = dict(zip(order, given[len(specs) :], strict=False))
        if not len(specs) <= len(given) <= len(specs) + len(order) or set(required) - attributes.keys():
            wanted = ", ".join([plural(len(specs), "operand"), *order])
            raise Unsupported(
                f"'{dag.operator.name}' takes {wanted}; it has {plural(len(given), 'argument')}"
            )
        operands = []
        for argument, spec in zip(given, specs, strict=False):
            if is_directive(argument, "variadic"):
                operands += [(x, spec._replace(repeats=False)) for x in argument.value.arguments]
            else:
                operands.append((argument, spec))
        return operands, attributes

    # The source

    def _op_pattern(self, dag: Dag, is_root: bool = False) -> OpPattern:
        self.benefit += 1
        row = self._row(dag)
        operands, given = self._split(dag, row)
        attributes: dict[str, model.Bind | model.Equals] = {}
        for name, argument in given.items():
            if name in row.attributes:
                attributes[name] = model.Bind(leaf := self._leaf(argument))
                if dtype := _SCALAR_ATTRIBUTES.get(row.attributes[name].kind):
                    self._scalar_types[leaf] = dtype
            elif argument.name:  # A hint never changes the result.
                self._bound[argument.name] = Literal(argument.span, False)
        patterns = tuple(self._operand_pattern(*operand) for operand in operands)
        if is_root or not dag.name:
            return OpPattern(row, patterns, attributes)
        self._bound[dag.name] = Name(dag.span, dag.name)
        index = re.search(r"__(\d+)$", dag.name)
        return OpPattern(row, patterns, attributes, result=int(index[1]) if index else 0, name=dag.name)

    def _operand_pattern(self, argument: Argument, spec: ValueSpec) -> model.Pattern:
        if not isinstance(argument.value, Dag):
            name = self._leaf(argument)
            return model.BindRun(name) if spec.repeats else model.Bind(name)
        dag = self._dag(argument.value)
        if not self._is_constant_op(dag):
            return self._op_pattern(dag)
        # A constant's attribute is represented by the constant itself.
        self.benefit += 1
        position = len(self._clauses)
        constant = Name(dag.span, self._leaf(dag.arguments[0]))
        self._clauses.insert(position, model.Guard(_helper("is_const", constant)))
        if dag.name:
            self._bound[dag.name] = constant
        return model.Bind(constant.name)

    def _leaf(self, argument: Argument) -> str:
        name = argument.name if argument.name not in (None, "_") else None
        value = Name(argument.span, name or self._fresh())
        self._bound[value.name] = value
        if argument.value is not None:
            self._require(argument.value, [value], argument.span)
        return value.name

    def _name_results(self, source: Dag, row: Row) -> tuple[str, ...]:
        if not source.name:
            return ()
        names = tuple(f"{source.name}__{index}" for index in range(len(row.results)))
        self._bound |= {name: Name(source.span, name) for name in names}
        if names:
            self._bound[source.name] = self._bound[names[0]]
        return names

    # Constraints

    def _require(self, constraint: Any, subjects: Sequence[Expr], span: Span) -> None:
        self._clauses.append(
            model.Guard(self._condition(constraint, subjects, span), f"it needs `{span.text}`")
        )

    def _condition(self, constraint: Any, subjects: Sequence[Expr], span: Span) -> Expr:
        def joined(symbol: str, parts: Sequence[Any]) -> Expr:
            conditions = (self._condition(part, subjects, span) for part in parts)
            start: Expr = Literal(span, symbol == "and")
            return reduce(lambda left, right: Operator(span, symbol, (left, right)), conditions, start)

        for record in self._names.lineage(constraint):
            match record.name, record.arguments, subjects:
                case name, _, _ if name in vocabulary.helper_functions():
                    return self._helper_call(record, subjects)
                case name, [inner, *_], _ if name in _WRAPPERS:
                    return self._condition(inner, subjects, span)
                case "Neg", [inner], _:
                    return Operator(span, "not", (self._condition(inner, subjects, span),))
                case "And" | "Or" | "AnyTypeOf", [list(parts), *_], _:
                    return joined("and" if record.name == "And" else "or", parts)
                case name, [list(parts), *_], [x] if name in _TENSORS_OF:
                    test = _TENSORS_OF[name]
                    shaped = _helper(test, x) if test else Literal(span, True)
                    return Operator(span, "and", (shaped, joined("or", parts)))
                case name, [list(parts), *rest], [x] if ranks := _ranks_of(name, rest):
                    has_rank = Operator(span, "in", (_helper("rank", x), Literal(span, ranks)))
                    shaped = Operator(span, "and", (_helper("is_ranked", x), has_rank))
                    return Operator(span, "and", (shaped, joined("or", parts)))
                case name, [], _ if vocabulary.ALWAYS_TRUE.fullmatch(name):
                    return Literal(span, True)
                case name, [], [x] if dtypes := vocabulary.element_types(name):
                    return Operator(span, "in", (_helper("dtype", x), Literal(span, dtypes)))
                case "ConstantAttr", _, [x] if isinstance(dense := self._attribute_value(record), model.Call):
                    same = [
                        Operator(span, "==", (_helper(f, x), _helper(f, dense)))
                        for f in ("dtype", "shape", "value")
                    ]
                    return reduce(lambda left, right: Operator(span, "and", (left, right)), same)
                case _, _, [x] if isinstance(value := self._attribute_value(record), Literal):
                    stored = float(np.float32(value.value)) if type(value.value) is float else value.value
                    return Operator(span, "==", (x, Literal(span, stored)))
        raise AssertionError("a lineage ends by raising")

    # The results

    def _replacement(self, results: Sequence[Dag], root: Row) -> tuple[Expr, ...]:
        """The last values replace the root's results. Those before them are there to be named."""
        values: list[Expr] = []
        for dag in results:
            if dag is results[-1]:  # It stays unnamed, so that it can take its types from the root.
                last = self._result(dag)
                if _result_count(last) >= len(root.results):
                    return (last,)
                values += self._named(dag, last)
            else:
                values += self._named(dag, self._result(dag))
        if len(values) < len(root.results):
            raise Unsupported(
                f"it gives {plural(len(values), 'value')} for {plural(len(root.results), 'result')}"
            )
        return tuple(values[len(values) - len(root.results) :])

    def _named(self, dag: Dag, value: Expr) -> list[Expr]:
        """Evaluates `value` once, and gives a name for each of its results."""
        count = _result_count(value)
        name, _, index = (dag.name or self._fresh()).partition("__")
        names = [self._fresh() for _ in range(max(count, 1))]
        self._clauses.append(model.Let(tuple(names), value))
        results: list[Expr] = [Name(dag.span, x) for x in names]
        self._bound |= {name: results[0], **{f"{name}__{i}": x for i, x in enumerate(results)}}
        if value in self._typed_constants:
            self._typed_constants += results
        return [self._lookup(f"{name}__{index}", dag.span)] if index.isdigit() else results[:count]

    def _lookup(self, name: str, span: Span) -> Expr:
        if name not in self._bound:
            raise span.error(f"'${name}' is not bound{suggest(name, self._bound)}")
        return self._bound[name]

    def _expression(self, argument: Argument) -> Expr:
        if isinstance(argument.value, Dag):
            dag = self._dag(argument.value)
            if not (values := self._named(dag, self._result(dag))):
                raise dag.span.error(f"'{dag.operator.name}' has no result")
            return values[0]
        subjects = [self._lookup(argument.name, argument.span)] if argument.name else []
        if argument.value is None and subjects:
            return subjects[0]
        for record in self._names.lineage(argument.value):
            if record.name in vocabulary.helper_functions():
                return self._helper_call(record, subjects)
            if value := self._attribute_value(record):
                return value
        raise AssertionError("a lineage ends by raising")

    def _result(self, dag: Dag) -> Expr:
        if self._is_constant_op(dag):
            constant = self._expression(dag.arguments[0])
            if isinstance(constant, Name) and (dtype := self._scalar_types.get(constant.name)):
                constant = _helper("constant", constant, Literal(dag.span, dtype))
            if not isinstance(constant, Literal):
                self._typed_constants.append(constant)
            return constant
        for record in self._names.lineage(dag.operator):
            if record.name in vocabulary.helper_functions():
                return self._helper_call(record, [self._expression(x) for x in dag.arguments])
            is_typed = any(is_directive(x, "returnType") for x in dag.arguments)
            if row := self._names.row(vocabulary.typed_twin(record.name) if is_typed else record.name):
                return self._op(dag, row)
        raise AssertionError("a lineage ends by raising")

    def _op(self, dag: Dag, row: Row) -> Expr:
        self._builds_builtins |= not row.is_tf
        operands, given = self._split(dag, row)
        values = [(self._expression(argument), spec) for argument, spec in operands]
        attributes = {name: self._expression(x) for name, x in given.items() if name in row.attributes}
        for name, value in attributes.items():
            try:
                if isinstance(value, Literal):
                    row.attributes[name].normalized(value.value)
            except (IllTyped, TypeError, ValueError):
                raise Unsupported(f"'{name}' must be {row.attributes[name].expectation}") from None
        self._require_matching_constants([(x, spec.element) for x, spec in values if not spec.repeats])
        arguments = tuple(model.Star(x.span, x) if spec.repeats else x for x, spec in values)
        return model.Call(dag.span, row, arguments, attributes | self._return_types(dag, row))

    def _return_types(self, dag: Dag, row: Row) -> dict[str, Expr]:
        """The element types that only `returnType` can say. Shapes and all other types are inferred."""
        given = [y for x in dag.arguments if is_directive(x, "returnType") for y in x.value.arguments]
        places = {spec.element: at for at, spec in enumerate(row.results)}
        return {
            name: self._element_type(given[places.get(name, 0)])
            for name, spec in row.attributes.items()
            if spec.derived and spec.kind is Kind.DTYPE and places.get(name, 0) < len(given)
        }

    def _element_type(self, argument: Argument) -> Expr:
        if argument.value is None and argument.name:
            return _helper("dtype", self._lookup(argument.name, argument.span))
        code = argument.value.operator if isinstance(argument.value, Dag) else argument.value
        return Literal(argument.span, cpp_element_type(self._names.cpp_of(code)))

    def _require_matching_constants(self, operands: Sequence[tuple[Expr, str]]) -> None:
        """A constant of a fixed type limits the pattern to tensors of that type."""
        data = [x for x, element in operands if element == "T" and not isinstance(x, Literal)]
        for constant in (x for x in data if x in self._typed_constants):
            for other in (x for x in data if x is not constant):
                equal = Operator(constant.span, "==", (_helper("dtype", constant), _helper("dtype", other)))
                reason = f"`{constant.span.text}` has another element type than the tensor beside it"
                self._clauses.append(model.Guard(equal, reason))

    def _helper_call(self, record: Record, arguments: Sequence[Expr]) -> Expr:
        function = vocabulary.helper_functions()[record.name]
        given = (*(Literal(record.span, _cpp_value(x)) for x in record.arguments), *arguments)
        if len(given) != len(function.parameters):
            raise Unsupported(f"'{record.name}' takes {plural(len(function.parameters), 'argument')}")
        return model.Call(record.span, function, given)

    def _attribute_value(self, record: Record) -> Expr | None:
        match record.name, record.arguments:
            case name, [] if name in vocabulary.ATTRIBUTE_VALUES:
                return Literal(record.span, vocabulary.ATTRIBUTE_VALUES[name])
            case "ConstF32Attr", [text]:
                return Literal(record.span, _cpp_value(text))
            case "ConstantStrAttr", [_, str(text)]:
                return Literal(record.span, text)
            case "ConstantAttr", [Record() as kind, str(text)] if not kind.name.endswith("ElementsAttr"):
                return Literal(record.span, _cpp_value(text))
            case "ConstantAttr", [Record() as kind, str(text)]:
                return _dense_constant(record.span, self._names.builtin(kind), _cpp_value(text))
        return None


def _require_no_way_back(rule: model.Rule) -> None:
    """Refuses a rule that undoes a lowering: TensorFlow has other primitives than gradlower."""
    root = rule.pattern.row
    for built in (call.callee for call in calls_in(rule)):
        assert isinstance(built, Row)
        is_lowered = not built.kernel and not conversion_rules().for_op(built)
        if is_lowered and any(builds(lowering, root) for lowering in builtin_rules("lower").for_op(built)):
            raise Unsupported(f"gradlower lowers '{built.name}' to '{root.name}', so it would never stop")


def _dense_constant(span: Span, kind: Record, numbers: Any) -> Expr:
    dtypes = vocabulary.element_types(kind.name)
    try:
        (dtype,), (shape,), array = dtypes, kind.arguments, np.array(numbers, None).astype(float)
        array = np.full(shape, numbers) if array.size == 1 else np.reshape(numbers, shape)
    except (TypeError, ValueError):
        raise Unsupported(f"gradlower cannot read the constant `{span.text}`") from None
    return _helper("constant", Literal(span, array.tolist()), Literal(span, dtype))


def _cpp_value(text: Any) -> Any:
    """A C++ literal such as `1.0f`, `{2, 0, 1}` or `"NHWC"`. Older files leave strings unquoted."""
    if not isinstance(text, str):
        return text
    text = re.sub(r"^static_cast<\w+>\((.*)\)$", r"\1", text.strip())
    if text[:1] + text[-1:] == "{}":
        return [_cpp_value(item) for item in text[1:-1].split(",") if item.strip()]
    if re.fullmatch(r"[-+]?\d{1,19}", text):
        return int(text)
    if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?[fF]?", text):
        return float(text.rstrip("fF"))
    if word := re.fullmatch(r'"([^"]*)"|([A-Z_0-9]+)|true|false', text):
        return {"true": True, "false": False}.get(text, word[1] or word[2] or "")
    raise Unsupported(f"`{text}` needs C++")


def _ranks_of(constraint: str, arguments: Sequence[Any]) -> list[int]:
    if found := re.fullmatch(r"(\d)DTensorOf", constraint):
        return [int(found[1])]
    return (
        arguments[0] if constraint == "TensorRankOf" and arguments and isinstance(arguments[0], list) else []
    )


def _result_count(value: Expr) -> int:
    callee = value.callee if isinstance(value, model.Call) else None
    return vocabulary.result_count(callee) if isinstance(callee, Row) else 1


def _helper(name: str, *arguments: Expr) -> Expr:
    return model.Call(arguments[0].span, HELPERS[name], arguments)
