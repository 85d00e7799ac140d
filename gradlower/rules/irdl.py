"""Rows for the ops of xDSL dialects, from their IRDL definitions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import AnyAttr, AttrConstraint, IRDLOperation, OptionalDef, VariadicDef
from xdsl.irdl.constraints import VerificationContext
from xdsl.irdl.operations import VarIRConstruct, irdl_op_verify_arg_list
from xdsl.traits import Commutative, NoMemoryEffect, SameOperandsAndResultType
from xdsl.utils.exceptions import VerifyException

from gradlower.dialects.attributes import REQUIRED, AttributeSpec, Kind
from gradlower.dialects.dtypes import DTYPES, DType
from gradlower.dialects.operation import TableOp, create_op
from gradlower.dialects.sizes import IllTyped
from gradlower.dialects.table import Attributes, Effect, Row, ValueSpec
from gradlower.dialects.tensor import Tensor

_INTEGER_TYPES = (builtin.i64, builtin.i32, builtin.IndexType(), builtin.i16, builtin.i8)
_FLOAT_TYPES = (builtin.f64, builtin.f32)
_DTYPES = {dtype.attribute: dtype for dtype in DTYPES.values()}


@dataclass(frozen=True)
class _Constrained(AttributeSpec):
    """An attribute that rules see as a plain value if it is one, and else as it is."""

    constraint: AttrConstraint = AnyAttr()  # noqa: RUF009

    def normalized(self, value: Any) -> Any:
        return None if value is None and self.default is None else _plain(self.encode(value))

    def decode(self, attribute: Attribute) -> Any:
        return _plain(attribute)

    def encode(self, value: Any) -> Attribute:
        with suppress(VerifyException, OverflowError, TypeError, ValueError):
            if (found := next(filter(self.constraint.verifies, _spellings(value)), None)) is not None:
                return found
        raise IllTyped(f"must be {self.expectation}, not {value!r}")

    @property
    def expectation(self) -> str:
        kinds = sorted(kind.__name__ for kind in self.constraint.get_bases() or ())
        return f"a value that its definition accepts{' as ' * bool(kinds)}{' or '.join(kinds)}"


def _plain(attribute: Any) -> Any:
    match attribute:
        case builtin.IntegerAttr() if attribute.type == builtin.i1:
            return bool(attribute.value.data)
        case builtin.IntegerAttr() | builtin.FloatAttr():
            return attribute.value.data
        case builtin.StringAttr() | builtin.IntAttr():
            return attribute.data
        case builtin.UnitAttr():
            return True
        case builtin.ArrayAttr():
            return tuple(map(_plain, attribute.data))
        case builtin.DenseArrayBase():
            return tuple(attribute.get_values())
    return _DTYPES.get(attribute, attribute)


def _spellings(value: Any) -> Iterator[Attribute]:
    """The attributes that could stand for a plain value, the widest first."""
    match value:
        case Attribute():
            yield value
        case DType():
            yield value.attribute
        case str():
            yield builtin.StringAttr(value)
        case bool():
            yield from [builtin.BoolAttr.from_bool(value), *[builtin.UnitAttr()] * value]
        case int() | float():
            if isinstance(value, int):
                yield from (builtin.IntegerAttr(value, x) for x in _INTEGER_TYPES if _holds(x, value))
                yield builtin.IntAttr(value)
            yield from (builtin.FloatAttr(float(value), x) for x in _FLOAT_TYPES)
        case list() | tuple():
            yield from map(builtin.ArrayAttr, zip(*map(_spellings, value), strict=False) if value else [()])
            is_integral = all(isinstance(item, int) for item in value)
            for element in (*_INTEGER_TYPES[: 2 * is_integral], *_FLOAT_TYPES):
                yield builtin.DenseArrayBase.from_list(element, value)  # type: ignore[type-var]


def _holds(type: Any, value: int) -> bool:
    return bool(abs(value) < 1 << ((type.width.data if isinstance(type, builtin.IntegerType) else 64) - 1))


def row_of_class(native: type[Operation]) -> Row:
    """Raises IllTyped for an op that the rule language cannot spell."""
    if not issubclass(native, IRDLOperation):
        raise IllTyped("has no IRDL definition")
    definition = native.get_irdl_definition()
    operands, results = (
        tuple(ValueSpec(name, "any", isinstance(x, VariadicDef)) for name, x in values)
        for values in (definition.operands, definition.results)
    )
    if definition.regions or definition.successors or sum(spec.repeats for spec in operands) > 1:
        raise IllTyped(
            "has regions, successors or several runs of operands, which no rule can match or build"
        )
    attributes = {}
    for name, x in (*definition.properties.items(), *definition.attributes.items()):
        is_optional = isinstance(x, OptionalDef)
        default = (None if is_optional else REQUIRED) if x.default_value is None else _plain(x.default_value)
        attributes[name] = _Constrained(Kind.RAW, default, quiet=is_optional, constraint=x.constr)
    is_commutative = native.has_trait(Commutative) and [spec.repeats for spec in operands] == [False, False]
    return Row(
        native.name,
        operands,
        tuple(spec._replace(name="") for spec in results),
        attributes,
        effect=Effect.NONE if native.has_trait(NoMemoryEffect) else Effect.WRITE,
        families=frozenset({"commutative"} if is_commutative else ()),
        native=native,
    )


def with_native_class(declared: Row, native: type[Operation]) -> Row:
    """The row of an op that has both a formula and an IRDL definition."""
    defined = row_of_class(native)
    defined.operand_specs(len(declared.operands))
    attributes = dict(defined.attributes)
    for name, spec in declared.attributes.items():
        if name not in attributes:
            raise IllTyped(f"has no attribute '{name}' in its IRDL definition")
        default = attributes[name].normalized(spec.default)
        attributes[name] = replace(attributes[name], default=default, quiet=False)
    for name in (name for name, spec in attributes.items() if spec.default is REQUIRED):
        raise IllTyped(f"has the attribute '{name}' in its IRDL definition; declare it, with a default")
    return replace(declared, attributes=attributes, native=defined.native)


def to_native(op: TableOp, native: type[IRDLOperation]) -> None:
    """Gives an op the class of its dialect, in place."""
    for name in native.get_irdl_definition().attributes.keys() & op.properties.keys():
        op.attributes[name] = op.properties.pop(name)
    op.__class__ = native  # type: ignore[assignment]
    op.__post_init__()


def native_results(
    row: Row, operands: Sequence[SSAValue], attributes: Attributes, expected: Sequence[Tensor] | None
) -> list[Tensor]:
    """The results of a new op, which its definition must accept. Without `expected`, it must imply them."""
    assert row.native
    definition, context = row.native.get_irdl_definition(), VerificationContext()
    probes = [create_op(row, operands, attributes, [])]
    try:
        to_native(probes[0], row.native)
        irdl_op_verify_arg_list(probes[0], definition, VarIRConstruct.OPERAND, context)
        known, results = context.attr_variables, [x.constr for _, x in definition.results]
        if not any(x.repeats for x in row.results) and all(
            x.can_infer(known, length_known=True) for x in results
        ):
            expected = [Tensor.of_type(x.infer(context, length=1)[0]) for x in results]
        if expected is None and operands and row.native.has_trait(SameOperandsAndResultType):
            expected = [Tensor.of_type(operands[0].type)] * len(results)
        if expected is None:
            raise IllTyped("has result types that its definition leaves open; add `like=x` for those of x")
        probes.append(probe := create_op(row, operands, attributes, [x.type for x in expected]))
        to_native(probe, row.native)
        definition.verify(probe)
        probe.verify_()
        return list(expected)
    except VerifyException as error:
        raise IllTyped(f"does not fit its definition: {' '.join(str(error).split())}") from None
    finally:
        for probe in probes:
            probe.drop_all_references()
