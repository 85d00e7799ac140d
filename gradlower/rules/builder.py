"""Builds detached ops with inferred types, and turns plain numbers, lists and sizes into tensors."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial, reduce
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from gradlower.analysis.facts import Facts
from gradlower.dialects import row_in_family, row_named
from gradlower.dialects.attributes import Kind
from gradlower.dialects.dtypes import BOOL, DTYPES, F32, I32, INEXACT, Array, DType
from gradlower.dialects.operation import TableOp, create_op
from gradlower.dialects.sizes import IllTyped, Size, Unknown
from gradlower.dialects.table import Attributes, Effect, Row, rounded
from gradlower.dialects.tensor import Tensor, constant_of_bytes
from gradlower.rules.budget import MAX_OPS
from gradlower.rules.model import Rule

_INFIX = {
    **{"+": "AddV2", "-": "Sub", "*": "Mul", "/": "Div", "//": "FloorDiv", "%": "FloorMod", "**": "Pow"},
    **{"==": "Equal", "!=": "NotEqual", "<": "Less", "<=": "LessEqual", ">": "Greater", ">=": "GreaterEqual"},
    **{"@": "BatchMatMulV2", "and": "LogicalAnd", "or": "LogicalOr"},
}
# By symbol and number of operands.
TENSOR_OPERATORS = {
    **{(symbol, 2): row_named(f"tf.{name}") for symbol, name in _INFIX.items()},
    ("-", 1): row_named("tf.Neg"),
    ("not", 1): row_named("tf.LogicalNot"),
}
# Asking for these is many times quicker than `isinstance` with the abstract SSAValue.
VALUE_TYPES = frozenset({OpResult, BlockArgument})
CONST = row_named("tf.Const")
# Earlier ops that may stand for new constants, by `Tensor.content`.
Constants: TypeAlias = Mapping[Hashable, TableOp]


@dataclass(frozen=True)
class Settings:
    """The options that hold for a whole run of rules."""

    fast_math: bool = False
    # The target's verdict on an op. A rule that would build an illegal op of the target's own declines.
    why_illegal: Callable[[TableOp, Facts], str | None] | None = None
    on_fire: Callable[[Rule, Operation], None] | None = None
    # The cache of recipes.py, which is valid for these settings only.
    recipes: dict[Hashable, Any] = field(default_factory=dict, init=False, compare=False, repr=False)


class Builder:
    """Collects new ops until they are inserted or discarded."""

    def __init__(
        self,
        facts: Facts,
        location: LocationAttr | None,
        dtype: DType = F32,
        settings: Settings | None = None,
        constants: Constants | None = None,
    ) -> None:
        self.facts = facts
        self.location = location
        self.dtype = dtype  # For literals that have no tensor beside them.
        self.settings = settings or Settings()
        self._constants = constants or {}
        self.ops: list[TableOp] = []

    def op(self, name: str, *operands: Any, **attributes: Any) -> SSAValue:
        """An op with one result."""
        (result,) = self.emit(row_named(name), operands, attributes)
        return result

    def emit(
        self, row: Row, operands: Sequence[Any], given: Attributes, like: Sequence[Tensor] | None = None
    ) -> Sequence[SSAValue]:
        """Builds an op from values or literals. `like` describes the results where the operands do not."""
        values = self.values_for(row, operands)
        attributes = row.complete({**_derived_attributes(row, like), **given} if like else given)
        results = row.infer(self.facts.of(values), attributes)
        if results is None and (results := like) is None:  # type: ignore[assignment]
            raise IllTyped("has result types that cannot be inferred here")
        return self.create(row, values, attributes, results)

    def create(
        self, row: Row, operands: Sequence[SSAValue], attributes: Attributes, results: Sequence[Tensor]
    ) -> Sequence[SSAValue]:
        """An op of which all is known already."""
        if row is CONST and (twin := self._constants.get(results[0].content)) and twin.parent is not None:
            return twin.results
        if len(self.ops) == MAX_OPS:
            raise IllTyped(f"is past the {MAX_OPS} ops that one rule may build")
        op = create_op(row, operands, attributes, [result.type for result in results], self.location)
        self.ops.append(op)
        self.facts.record(op, results)
        return op.results

    def values_for(self, row: Row, operands: Sequence[Any]) -> Sequence[SSAValue]:
        """The operands as values. A literal takes its declared element type, or that of its neighbours."""
        if VALUE_TYPES.issuperset(map(type, operands)):
            return operands
        elements = [spec.element for spec in row.operand_specs(len(operands))]
        dtypes = {"int": I32, **DTYPES}
        for operand, element in zip(operands, elements, strict=True):
            if isinstance(operand, SSAValue) and (dtype := self.facts[operand].dtype).is_numeric:
                dtypes.setdefault(element, dtype)
        if row.formula or row.native:
            tensors = self.facts.of(x for x in operands if isinstance(x, SSAValue))
            floats = [
                dtype for dtype in (*(x.dtype for x in tensors), self.dtype, F32) if dtype.kind in INEXACT
            ]
            dtypes.setdefault("float", floats[0])
            elements = [
                _as_written(x) if element == "any" else element
                for x, element in zip(operands, elements, strict=True)
            ]
        # In an op that does not type its operands, a list is a shape or some axes.
        return [
            self._absent(row)
            if x is None
            else self.value(
                x, I32 if element == "any" and isinstance(x, list) else dtypes.get(element, self.dtype)
            )
            for x, element in zip(operands, elements, strict=True)
        ]

    def _absent(self, user: Row) -> SSAValue:
        if (absent := row_in_family(user.dialect, "absent")) is None:
            raise IllTyped("has no operand that may be `none`")
        return self.op(absent.name)

    def value(self, given: Any, dtype: DType) -> SSAValue:
        """A tensor for a number, a nested list, an array or an unknown size."""
        if isinstance(given, SSAValue):
            return given
        if type(given) in (int, float, bool):
            return self.constant(_scalar(given, repr(given), dtype))
        array = np.asarray(given)
        if array.dtype.hasobject and all(isinstance(x, int | Size) for x in array.flat):
            sizes = self._sizes(array)
            return sizes if dtype is I32 else self.op("tf.Cast", sizes, DstT=dtype)
        return self.constant(_literal(array, dtype))

    def constant(self, tensor: Tensor) -> SSAValue:
        return self.create(CONST, (), {"value": tensor}, [tensor])[0]

    def known(self, tensor: Tensor) -> SSAValue:
        """A tensor that `is_known`, made anew."""
        return self.value(tensor.value, tensor.dtype) if tensor.constant is None else self.constant(tensor)

    def _sizes(self, array: Array) -> SSAValue:
        """A tensor of sizes, from only such ops on shapes as a runtime can fold in advance."""
        pieces: list[Any] = []
        for is_unknown, run in itertools.groupby(array.flat, lambda size: isinstance(size, Size)):
            sizes = list(run)
            pieces += map(self._size, sizes) if is_unknown else [sizes]
        vector: SSAValue = pieces[0] if len(pieces) == 1 else self.op("tf.ConcatV2", *pieces, 0)
        return vector if array.ndim == 1 else self.op("tf.Reshape", vector, list(array.shape))

    def _size(self, size: Size) -> SSAValue:
        """A one-element vector."""
        atoms = [Size(1, (atom,)) for atom in size.atoms]
        if not all(map(self._witness, atoms)) and self._witness(size):
            return self._measured(size)
        total = reduce(partial(self.op, "tf.Mul"), map(self._measured, atoms))
        return total if size.factor == 1 else self.op("tf.Mul", total, [size.factor])

    def _measured(self, size: Size) -> SSAValue:
        """A size as read from a tensor's shape, or else computed from sizes that can be."""
        if witness := self._witness(size):
            value, axis = witness
            sizes = self.op("tf.Shape", value)
            is_vector = self.facts[value].rank == 1
            return sizes if is_vector else self.op("tf.StridedSlice", sizes, [axis], [axis + 1], [1])
        if (formula := size.atoms[0].formula) is None:
            raise Unknown("a size is not known until run time")
        name, *operands = formula
        return self.op(name, *(self.value([operand], I32) for operand in operands))

    def _witness(self, size: Size) -> tuple[SSAValue, int] | None:
        new = ((value, self.facts[value].shape or ()) for op in self.ops for value in op.results)
        return self.facts.witness(size) or next(
            ((x, shape.index(size)) for x, shape in new if size in shape), None
        )

    def needed_for(self, values: Iterable[SSAValue]) -> list[TableOp]:
        """Hands over the ops that `values` or an effect depend on, and discards the rest."""
        wanted, needed = set(values), []
        for op in reversed(self.ops):
            if op.row.effect is Effect.WRITE or any(x.first_use or x in wanted for x in op.results):
                needed.append(op)
            else:
                self._drop(op)
        self.ops = []
        return needed[::-1]

    def insert_before(self, anchor: Operation, values: Iterable[SSAValue] = ()) -> list[TableOp]:
        """Inserts the ops that are `needed_for` the values."""
        assert anchor.parent
        needed = self.needed_for(values)
        anchor.parent.insert_ops_before(needed, anchor)
        return needed

    def discard(self) -> None:
        while self.ops:
            self._drop(self.ops.pop())

    def _drop(self, op: TableOp) -> None:
        op.drop_all_references()
        self.facts.forget(op)


def _as_written(operand: Any) -> str:
    """The element type for a literal that nothing types: `0.5` and `true` say theirs."""
    if isinstance(operand, list):
        return next((kind for kind in map(_as_written, operand) if kind != "any"), "any")
    return {float: "float", bool: "bool"}.get(type(operand), "any")


def _derived_attributes(row: Row, results: Sequence[Tensor]) -> Attributes:
    position = {spec.element: index for index, spec in enumerate(row.results[: len(results)])}
    return {
        name: len(results) if spec.kind is Kind.INT else results[position.get(name, 0)].dtype
        for name, spec in row.attributes.items()
        if spec.derived
    }


@lru_cache(maxsize=1024)
def _scalar(number: float, spelling: str, dtype: DType) -> Tensor:
    """A scalar constant. `spelling` keeps 0.0 and -0.0 apart in the cache."""
    return _literal(np.asarray(number), dtype)


def _literal(array: Array, dtype: DType) -> Tensor:
    if array.dtype.kind in "OUS" or not dtype.is_numeric:
        raise IllTyped(f"cannot take {array.tolist()!r} as a tensor of {dtype}")
    typed = rounded(array, dtype)
    if (dtype.kind == "int" or dtype is BOOL) and not np.array_equal(typed, array):
        raise IllTyped(f"cannot take {array.tolist()} as a tensor of {dtype}")
    return constant_of_bytes(dtype, typed.shape, typed.tobytes())


def inserted(before: Operation, name: str, *operands: object, **attributes: object) -> SSAValue:
    """Puts one new op in front of another, and gives its result. Only declared types are known to it."""
    builder = Builder(Facts(), before.location)
    result = builder.op(name, *operands, **attributes)
    builder.insert_before(before, [result])
    return result
