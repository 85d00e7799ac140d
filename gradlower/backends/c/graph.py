"""A function as loop nests that read and write buffers. A view is no nest: it is how the next one reads."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple, Protocol

import numpy as np

from gradlower.backends.c.access import Access
from gradlower.dialects.dtypes import Array, DType


class Storage(Enum):
    SCRATCH = auto()
    ARGUMENT = auto()
    STATE = auto()
    CONSTANT = auto()
    # The rest take no memory.
    LITERAL = auto()  # One number, however often.
    IOTA = auto()
    UNDEFINED = auto()


@dataclass(eq=False, repr=False)
class Buffer:
    """One value. Several may follow each other in one place, which is that of their `root`."""

    dtype: DType
    count: int
    storage: Storage = Storage.SCRATCH
    name: str = ""  # In C, for an argument or a variable.
    value: Array | None = None
    owner: Graph | None = None  # The only graph that may overwrite it.
    producer: Node | None = None
    home: Buffer | None = None  # The value whose place it takes.

    @property
    def root(self) -> Buffer:
        buffer = self
        while buffer.home:
            buffer = buffer.home
        return buffer

    @property
    def is_in_memory(self) -> bool:
        return self.storage not in (Storage.LITERAL, Storage.IOTA, Storage.UNDEFINED)

    @property
    def number(self) -> Array:
        """That of a literal. An undefined buffer reads as zero."""
        return np.zeros(1, self.dtype.numpy) if self.value is None else self.value

    @property
    def bytes(self) -> int:
        return self.count * self.dtype.numpy.itemsize

    @property
    def whole(self) -> Ref:
        return Ref(self, Access.whole(self.count))


class Ref(NamedTuple):
    """The element of a buffer that each step of a nest touches."""

    buffer: Buffer
    access: Access
    offsets: Ref | None = None  # Added to the access.

    @property
    def is_whole(self) -> bool:
        return self == self.buffer.whole

    @property
    def is_dense(self) -> bool:
        """Whether its elements lie in memory, one after the other."""
        return (
            self.buffer.is_in_memory
            and not self.offsets
            and all(x.stride == 1 for x in self.access.axes)
            and len(self.access.axes) < 2
        )


class Kind(Enum):
    MAP = auto()
    REDUCE = auto()  # Its target has the stride 0 on the axes that it reduces.
    CONTRACT = auto()  # Its steps are the elements of its result.
    STORE = auto()  # Into part or all of a buffer whose place its result takes.
    SCAN = auto()
    BITCAST = auto()
    WHILE = auto()
    IF = auto()
    BARRIER = auto()  # No code: every check precedes it, and every change that the caller sees follows it.


FUSABLE = (Kind.MAP, Kind.REDUCE, Kind.CONTRACT, Kind.STORE)


class Summed(NamedTuple):
    """An axis that a contraction sums over, or that a scan runs along."""

    size: int
    strides: tuple[int, ...]  # In each operand.


@dataclass(eq=False, repr=False)
class Node:
    kind: Kind
    loads: list[Ref]
    targets: list[Ref]  # Only control flow has several.
    function: str = ""  # Of a map, or how elements combine.
    origin: str = ""  # The layer or line that it comes from.
    # The buffers that it overwrites with its first targets. in_place.py copies those that are still needed.
    bases: list[Buffer] = field(default_factory=list)
    is_final: bool = (
        False  # A store of a graph's result, into whichever value its base's place holds by then.
    )
    fault: str = ""  # Of a check.
    summed: tuple[Summed, ...] = ()
    cut: int = 1  # Of the axis that fills a contraction's vectors.
    graphs: tuple[Graph, ...] = ()  # The condition and the body, or the two branches.

    @property
    def target(self) -> Ref:
        return self.targets[0]

    @property
    def count(self) -> int:
        """The number of steps."""
        return self.target.access.count

    @property
    def reads(self) -> list[Ref]:
        offsets = (x.offsets for x in (*self.loads, *self.targets))
        return [*self.loads, *filter(None, offsets)]

    @property
    def cuts(self) -> list[int]:
        own = [self.cut] if self.kind is Kind.CONTRACT else []
        return own + [cut for ref in (*self.reads, *self.targets) for cut in ref.access.cuts]

    @property
    def can_fail(self) -> bool:
        return bool(self.fault) or any(node.can_fail for graph in self.graphs for node in graph.nodes)


@dataclass(eq=False, repr=False)
class Graph:
    nodes: list[Node] = field(default_factory=list)
    name: str = ""  # Of its function.

    def add(self, node: Node) -> Node:
        for target in node.targets:
            target.buffer.producer, target.buffer.owner = node, self
        self.nodes.append(node)
        return node

    def drop_dead_nodes(self) -> None:
        needed: set[Buffer] = set()
        for node in reversed(self.nodes):
            is_used = any(target.buffer in needed for target in node.targets)
            if node.fault and not is_used:
                node.loads[0] = node.loads[1]  # Only the condition is left of a check.
            if is_used or node.fault or node.is_final or node.graphs:
                needed.update(
                    [ref.buffer for ref in node.reads], node.bases, [x.buffer for x in node.targets]
                )
        self.nodes = [node for node in self.nodes if node.graphs or node.target.buffer in needed]


@dataclass(eq=False)
class Kernel:
    nodes: list[Node]  # In the order of a step.
    stored: list[Buffer] = field(default_factory=list)  # The results that must be in memory.
    needs: list[Kernel] = field(default_factory=list)

    @property
    def main(self) -> Node:
        """The node that decides the loops."""
        return next((x for x in self.nodes if x.kind in (Kind.CONTRACT, Kind.REDUCE)), self.nodes[0])

    @property
    def origin(self) -> str:
        return next(filter(None, (node.origin for node in (self.main, *self.nodes))), "")


class Emitter(Protocol):
    """Adds nests to a graph."""

    spares_memory: bool

    def add(
        self, kind: Kind, loads: list[Ref], target: Ref, function: str = "", **details: object
    ) -> Ref: ...

    def copied(self, ref: Ref) -> Ref: ...

    def spread(self, ref: Ref, places: Access) -> Buffer: ...

    def is_invariant(self, ref: Ref) -> bool: ...

    def reduced(self, x: Ref, target: Ref, by: str) -> Ref: ...


def copy_of(ref: Ref, origin: str) -> Node:
    return Node(Kind.MAP, [ref], [Buffer(ref.buffer.dtype, ref.access.count).whole], "copy", origin)
