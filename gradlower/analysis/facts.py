"""Type inference: what is known about each value of a function."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from gradlower.dialects.equivalents import arith_constant
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import TableOp
from gradlower.dialects.sizes import Dim, Size
from gradlower.dialects.tensor import Tensor
from gradlower.errors import InputError

# For a function's constants together, beyond twice those that it came with.
MAX_CONSTANT_GROWTH = 1 << 30


class Facts:
    """Call `infer` on the ops in order. Of any other value, only its declared type is known."""

    def __init__(self) -> None:
        self._tensors: dict[SSAValue, Tensor] = {}
        self._inferred_from: dict[Operation, list[Tensor]] = {}
        # The values so far from which each unknown size can be read at run time, with the axis.
        self._witnesses: dict[Size, deque[tuple[SSAValue, int]]] = {}
        self._constant_bytes: dict[Operation, int] = {}
        self.upper_bounds: dict[SSAValue, int] = {}  # Of loop-carried integers.
        self._room = MAX_CONSTANT_GROWTH
        # How often a rule has looked at the program beyond its op. Such a rule's outcome is not cached.
        self.context_reads = 0

    def __getitem__(self, value: SSAValue) -> Tensor:
        if (tensor := self._tensors.get(value)) is None:
            is_input = isinstance(value, BlockArgument) and isinstance(value.block.parent_op(), FuncOp)
            constant = arith_constant(value.op) if isinstance(value, OpResult) else None
            tensor = self._tensors[value] = constant or Tensor.of_type(value.type, least_size=int(is_input))
        return tensor

    def of(self, values: Iterable[SSAValue]) -> list[Tensor]:
        known = self._tensors.get
        return [known(value) or self[value] for value in values]

    def __setitem__(self, value: SSAValue, tensor: Tensor) -> None:
        self._tensors[value] = tensor

    def infer(self, op: TableOp) -> list[Tensor]:
        """Works out the results of `op`, unless its operands are as they were, and returns the operands.

        Raises IllTyped.
        """
        operands = self.of(op.operands)
        if self._inferred_from.get(op) != operands:
            results = op.with_declared(op.row.infer(operands, op.attrs))
            if not operands and op not in self._inferred_from:
                self._room += 2 * _bytes_of(results)
            self.record(op, results, operands)
        return operands

    def record(self, op: Operation, results: Sequence[Tensor], operands: list[Tensor] | None = None) -> None:
        self._inferred_from[op] = self.of(op.operands) if operands is None else operands
        for result, tensor in zip(op.results, results, strict=True):
            if (earlier := self._tensors.setdefault(result, tensor)) is not tensor:
                self._tensors[result] = self.joined(earlier, tensor)
        if size := _bytes_of(results):
            self._hold_constants(op, size)

    def _hold_constants(self, op: Operation, size: int) -> None:
        self._room -= size - self._constant_bytes.get(op, 0)
        self._constant_bytes[op] = size
        if self._room < 0:
            message = (
                f"folding and rules may add {MAX_CONSTANT_GROWTH >> 20} MB of constants to a function, and "
                f"'{op.name}' goes past that; compute such large values from an input or a variable"
            )
            raise InputError(at_op(op, message))

    def joined(self, earlier: Tensor, later: Tensor) -> Tensor:
        """Two descriptions of one value. An earlier unknown size stays if other values share it."""
        if earlier is later:
            return earlier
        tensor = later.merged(earlier)
        shape, value = tensor.shape, earlier.value if later.value is None else later.value
        if earlier.shape and shape and earlier.shape != shape:
            pairs = zip(earlier.shape, shape, strict=True)
            shape = tuple(
                old if isinstance(new, Size) and self._is_witnessed(old) else new for old, new in pairs
            )
        for candidate in (earlier, tensor):
            if candidate.shape == shape and candidate.value is value and candidate.holds is tensor.holds:
                return candidate
        return Tensor(tensor.dtype, shape, value, tensor.holds)

    def forget(self, op: Operation) -> None:
        self._inferred_from.pop(op, None)
        self._room += self._constant_bytes.pop(op, 0)
        for result in op.results:
            self._tensors.pop(result, None)

    def start_over(self) -> None:
        """Begins a new walk, in which no value has been passed yet."""
        self._witnesses = {}

    @contextmanager
    def nested(self) -> Iterator[None]:
        """For an inner block, whose values are not available after it."""
        outer = self._witnesses
        self._witnesses = {size: values.copy() for size, values in outer.items()}
        try:
            yield
        finally:
            self._witnesses = outer

    def passed(self, values: Sequence[SSAValue]) -> None:
        """Notes that `values` are available to every op from here on."""
        for value in values:
            for axis, size in enumerate(self[value].shape or ()):
                if isinstance(size, Size):
                    self._witnesses.setdefault(size, deque()).append((value, axis))

    def witness(self, size: Size) -> tuple[SSAValue, int] | None:
        """The earliest value still in the program that has an axis of this size."""
        self.context_reads += 1
        candidates = self._witnesses.get(size)
        while candidates:
            value, axis = candidates[0]
            if not isinstance(value, OpResult) or value.op.parent is not None:
                return value, axis
            candidates.popleft()
        return None

    def can_read(self, size: Dim) -> bool:
        """Whether ops that are inserted here can compute a size."""
        if not isinstance(size, Size) or self.witness(size):
            return True
        return all(
            self.witness(Size(1, (atom,))) or (atom.formula and all(map(self.can_read, atom.formula[1:])))
            for atom in size.atoms
        )

    def _is_witnessed(self, size: Dim) -> bool:
        if isinstance(size, int):
            return False
        return size in self._witnesses or all(Size(1, (atom,)) in self._witnesses for atom in size.atoms)


def _bytes_of(tensors: Sequence[Tensor]) -> int:
    return sum(tensor.value.nbytes for tensor in tensors if tensor.value is not None)
