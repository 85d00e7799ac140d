"""The xDSL operation class of a row."""

from __future__ import annotations

from abc import ABCMeta
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, TypeGuard

from xdsl.dialects.builtin import ArrayAttr, LocationAttr, StringAttr
from xdsl.ir import Attribute, Operation, SSAValue, TypeAttribute
from xdsl.irdl import traits_def
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, Pure
from xdsl.utils.exceptions import VerifyException

from gradlower.dialects.attributes import Kind
from gradlower.dialects.sizes import IllTyped
from gradlower.dialects.table import Attributes, Effect, Row
from gradlower.dialects.tensor import Tensor
from gradlower.errors import plural
from gradlower.registry import provided

_TRAITS = {
    Effect.NONE: traits_def(Pure()),
    Effect.READ: traits_def(MemoryReadEffect()),
    Effect.WRITE: traits_def(MemoryReadEffect(), MemoryWriteEffect()),
}
_NO_DEVICE = StringAttr("")
# What TensorFlow notes about the operands, the results or the gradient of an op.
_ABOUT_ONE_OP = frozenset(
    {
        "N",
        "_output_shapes",
        "_gradient_op_type",
        "_read_only_resource_inputs",
        "_num_original_outputs",
        "_lower_using_switch_merge",
        "output_shapes",
    }
)


class _Concrete(ABCMeta):
    """No virtual subclasses, which would make each `isinstance` a call into Python."""

    __instancecheck__ = type.__instancecheck__


class TableOp(Operation, metaclass=_Concrete):
    row: ClassVar[Row]
    __hash__ = object.__hash__  # By identity as in xDSL, but without a call into Python.
    _decoded: tuple[dict[str, Attribute], Attributes] | None = None

    def __post_init__(self) -> None:
        # Older TensorFlow prints properties in the attribute dictionary.
        for name in [name for name in self.attributes if name in self.row.attributes]:
            if not self.row.attributes[name].derived:
                self.properties.setdefault(name, self.attributes.pop(name))

    @property
    def attrs(self) -> Attributes:
        """Every attribute of the row as a Python value, defaults and derived ones included."""
        if self._decoded is None or self._decoded[0] != self.properties:
            self._decoded = dict(self.properties), self._decode()
        return self._decoded[1]

    def _decode(self) -> Attributes:
        specs, hints = self.row.attributes, self.row.hints
        given: dict[str, Any] = {k: x for k, x in self.properties.items() if k in specs or k not in hints}
        for name, spec in specs.items():
            if spec.derived:
                given[name] = len(self.results) if spec.kind is Kind.INT else self._result_dtype(name)
        return self.row.complete(given, lambda spec, x: x if spec.derived else spec.decode(x))

    def _result_dtype(self, attribute: str) -> Any:
        index = next((i for i, spec in enumerate(self.row.results) if spec.element == attribute), 0)
        return Tensor.of_type(self.results[index].type).dtype if index < len(self.results) else None

    def become(self, row: Row, attributes: Attributes) -> None:
        """Turns into another op on the same operands and results, far quicker than a new op replaces it."""
        kept, self.attributes = discardable_attributes(self), {}
        self.__class__ = op_class(row)
        inherit([self], kept)
        self.properties = _encoded(row, attributes)
        self.remember(attributes)
        for result in self.results:
            result.name_hint = None

    def remember(self, attributes: Attributes) -> None:
        """Saves decoding the properties, for a caller that has their values at hand."""
        self._decoded = None if None in attributes.values() else (dict(self.properties), attributes)

    def with_declared(self, inferred: Sequence[Tensor] | None) -> list[Tensor]:
        """Joins what was inferred about the results with their declared types, which must agree."""
        if inferred is None:
            return [Tensor.of_type(result.type) for result in self.results]
        if len(inferred) != len(self.results):
            raise IllTyped(f"has {plural(len(inferred), 'result')}, not {len(self.results)}")
        joined = []
        for tensor, result in zip(inferred, self.results, strict=True):
            try:
                joined.append(
                    tensor if tensor.type is result.type else tensor.merged(Tensor.of_type(result.type))
                )
            except IllTyped:
                raise IllTyped(f"has a result that is declared as {result.type} but is {tensor}") from None
        return joined

    def verify_(self) -> None:
        try:
            self.row.operand_specs(len(self.operands))
            self.attrs  # noqa: B018 (decoding checks them)
            self.with_declared(self.row.infer([Tensor.of_type(x.type) for x in self.operands], self.attrs))
        except IllTyped as error:
            raise VerifyException(f"'{self.name}' {error}") from None


@cache
def op_class(row: Row) -> type[TableOp]:
    fields = {"name": row.name, "row": row, "traits": _TRAITS[row.effect]}
    return type(row.name.partition(".")[2] + "Op", (TableOp,), fields)


def create_op(
    row: Row,
    operands: Sequence[SSAValue],
    attributes: Attributes,
    result_types: Sequence[Attribute],
    location: LocationAttr | None = None,
) -> TableOp:
    """A detached op. `attributes` come from `Row.complete`."""
    op = op_class(row).create(
        operands=operands, result_types=result_types, properties=_encoded(row, attributes), location=location
    )
    op.remember(attributes)
    return op


def _encoded(row: Row, attributes: Attributes) -> dict[str, Attribute]:
    return {
        name: spec.encode(attributes[name])
        for name, spec in sorted(row.attributes.items())
        if not spec.derived and not (spec.quiet and attributes[name] == spec.default)
    }


def is_discardable(op: TableOp, name: str) -> bool:
    """Whether an entry of the attribute dictionary is a remark, which holds for whatever the op becomes."""
    value, row = op.attributes[name], op.row
    if name == "device":
        return value != _NO_DEVICE
    if name in row.attributes or name in row.hints or name in _ABOUT_ONE_OP:
        return False
    # Older TensorFlow restates the types, as in `T = f32`. A back end's own marks are for that very op.
    is_type = all(isinstance(x, TypeAttribute) for x in (value if isinstance(value, ArrayAttr) else [value]))
    return not (is_type and name.isidentifier()) and name.partition(".")[0] not in provided("DIALECTS")


def discardable_attributes(op: TableOp) -> dict[str, Attribute]:
    return {name: value for name, value in op.attributes.items() if is_discardable(op, name)}


def inherit(ops: Iterable[TableOp], attributes: Mapping[str, Attribute]) -> None:
    """Gives new ops the discardable attributes of the op that they come from."""
    for op in ops if attributes else ():
        op.attributes.update({name: x for name, x in attributes.items() if name not in op.row.attributes})


def device_of(op: Operation) -> Attribute | None:
    device = op.attributes.get("device")
    return None if device == _NO_DEVICE else device


def effect_of(op: Operation) -> Effect:
    """An op that no table describes may do anything."""
    return op.row.effect if isinstance(op, TableOp) else Effect.WRITE


def in_family(op: object, family: str) -> TypeGuard[TableOp]:
    return isinstance(op, TableOp) and family in op.row.families


def set_type(value: SSAValue, type: Attribute) -> None:
    """Changes a value's type in place. xDSL would replace the value, and with it all that is keyed by it."""
    old, value._type = value.type, type
    if (
        isinstance(op := value.owner, TableOp)
        and op.row.has_derived_dtype
        and _element(old) != _element(type)
    ):
        op._decoded = None


def _element(type: Attribute) -> Attribute:
    return getattr(type, "element_type", type)


def has_side_effects(op: Operation) -> bool:
    """Expects loops and branches to say truthfully whether they are stateless, as lowered ones do."""
    if isinstance(op, TableOp):
        return op.row.effect is Effect.WRITE and not op.attrs.get("is_stateless")
    return op.name != "func.return"


def op_name(op: Operation) -> str:
    """The name as written, also for an op that no dialect registers."""
    unregistered = getattr(op, "op_name", None)
    return unregistered.data if unregistered else op.name
