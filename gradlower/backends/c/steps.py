"""The statements of one step of a kernel, whichever loops lie round them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from gradlower.backends.c.access import Access, Loop, loops_for
from gradlower.backends.c.dialect import identity_of
from gradlower.backends.c.formulas import cast, formula, literals, value_type
from gradlower.backends.c.graph import Buffer, Kernel, Kind, Node, Ref, Storage
from gradlower.backends.c.loops import For
from gradlower.dialects.dtypes import BOOL, F32, F64, DType


def sum_of(terms: Iterable[tuple[str, int]], constant: int = 0) -> str:
    parts = [name if factor == 1 else f"{name} * {factor}" for name, factor in terms if factor]
    return " + ".join(parts + [str(constant)] * bool(constant or not parts))


def identity(reduction: Node) -> str:
    dtype = reduction.target.buffer.dtype
    return literals(identity_of(reduction.function, dtype), dtype)[0]


class Step:
    def __init__(self, kernel: Kernel) -> None:
        self.nodes, self._stored = kernel.nodes, set(kernel.stored)
        loops = loops_for(kernel.main.count, (cut for node in self.nodes for cut in node.cuts))
        assert loops is not None
        self.loops = loops
        self.indices = {loop: f"i{at}" for at, loop in enumerate(loops)}  # How C spells each loop's position.
        self.faults = list(dict.fromkeys(node.fault for node in self.nodes if node.fault))
        self.written = {buffer.root for buffer in kernel.stored}
        self.pointers: dict[Buffer, str] = {}  # One for each place, so that all can be `restrict`.
        self._lines: list[str] = []
        self._values: dict[Ref, str] = {}

    def loop_over(self, loop: Loop) -> For:
        return For(self.indices[loop], loop.size)

    def pointer(self, buffer: Buffer) -> str:
        if (root := buffer.root) not in self.pointers:
            is_output = root in self.written
            count = sum((x in self.written) == is_output for x in self.pointers)
            self.pointers[root] = f"{'out' if is_output else 'in'}{count}"
        return self.pointers[root]

    def lines(self, given: Mapping[Node, str] | None = None) -> list[str]:
        """`given` has the place of a contraction's element, and of each reduction's partial result."""
        self._lines, self._values, given = [], {}, given or {}
        for node in self.nodes:
            dtype = node.target.buffer.dtype
            if node.kind is Kind.REDUCE:
                self._combine(node, given[node])
            elif node.kind is Kind.STORE:
                self._combine(node, self.place(node.target))
            else:
                value = given.get(node) or self._formula(node)
                self._values[node.target] = value if value.isalnum() else self._declare(dtype, value)
                if node.target.buffer in self._stored:
                    self._lines.append(f"{self.place(node.target)} = {self._values[node.target]};")
        return self._lines

    def place(self, ref: Ref) -> str:
        return f"{self.pointer(ref.buffer)}[{self._index(ref)}]"

    def writes_apart(self, loops: Sequence[Loop]) -> bool:
        """Whether steps that differ in any of these loops never write the same place."""
        for node in self.nodes:
            if node.kind is Kind.STORE and (node.target.offsets or not node.target.access.is_injective):
                strides = {x: abs(node.target.access.stride_at(x.cut)) for x in self.indices}
                reach = sum((x.size - 1) * stride for x, stride in strides.items() if x not in loops)
                apart = Access.of([*(x.size for x in loops), reach + 1], [*(strides[x] for x in loops), 1])
                if node.target.offsets or not apart.is_injective:
                    return False
        return True

    def _index(self, ref: Ref) -> str:
        terms = [(name, ref.access.stride_at(loop.cut)) for loop, name in self.indices.items()]
        return sum_of([(self._load(x), 1) for x in filter(None, [ref.offsets])] + terms, ref.access.offset)

    def _load(self, ref: Ref) -> str:
        if ref not in self._values:
            buffer = ref.buffer
            if buffer.is_in_memory:
                text = self.place(ref) + " != 0" * (buffer.dtype is BOOL)
            elif buffer.storage is Storage.IOTA:
                text = self._index(ref)
            else:
                text = literals(buffer.number, buffer.dtype)[0]
            # A compiler warns of integer literals that decide a comparison, or that divide by zero.
            is_plain = not buffer.is_in_memory and buffer.dtype in (F32, F64)
            self._values[ref] = text if is_plain else self._declare(buffer.dtype, text)
        return self._values[ref]

    def _formula(self, node: Node) -> str:
        operands: list[str] = []
        for ref in node.loads:  # It also warns of an integer that is compared with itself.
            is_repeated = (name := self._load(ref)) in operands and ref.buffer.dtype.kind != "float"
            operands.append(self._declare(ref.buffer.dtype, name) if is_repeated else name)
        if node.fault:
            self._lines.append(f"{node.fault}_fault |= !{operands[1]};")
        dtype = node.loads[node.function == "select"].buffer.dtype
        if node.function == "cast":
            return cast(dtype, node.target.buffer.dtype, operands[0])
        return formula(node.function, dtype, operands)

    def _combine(self, node: Node, place: str) -> None:
        value, dtype = self._load(node.loads[0]), node.target.buffer.dtype
        combined = value if node.function == "set" else formula(node.function, dtype, [place, value])
        self._lines.append(f"{place} = {combined};")

    def _declare(self, dtype: DType, text: str) -> str:
        name = f"t{len(self._lines)}"
        self._lines.append(f"const {value_type(dtype)} {name} = {text};")
        return name
