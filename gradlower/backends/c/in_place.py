"""Decides what is overwritten in place: variables, loop-carried values, and the tensors that updates change.

A node takes over the place of its base if every other reader of that can run first. Otherwise it gets a copy.
"""

from __future__ import annotations

from collections import defaultdict

from gradlower.backends.c.graph import Buffer, Graph, Kind, Node, Storage, copy_of
from gradlower.backends.c.ordering import Ordering


def order_in_place(graph: Graph) -> Ordering[Node]:
    """Gives each overwriting result its `home`, and the order that its data and those decisions demand."""
    return _Places(graph).order


class _Places:
    def __init__(self, graph: Graph) -> None:
        self.order: Ordering[Node] = Ordering()
        self._graph = graph
        self._readers: defaultdict[Buffer, list[Node]] = defaultdict(list)
        self._successor: dict[Buffer, Buffer] = {}
        nodes = list(graph.nodes)
        checks = [node for node in nodes if node.can_fail]
        self._barrier = Node(Kind.BARRIER, [], [])
        for node in nodes:
            self._enter(node)
        self.order.add(self._barrier)
        for check in checks:
            self.order.connect(check, self._barrier)
        self._has_checks = bool(checks)
        for node in nodes:
            if node.is_final:
                self._place_result(node)
            else:
                for index in range(len(node.bases)):
                    self._place(node, index)

    def _enter(self, node: Node) -> None:
        self.order.add(node)
        read = [ref.buffer for ref in node.reads] + ([] if node.is_final else node.bases)
        for buffer in dict.fromkeys(read):
            self._readers[buffer].append(node)
            if buffer.producer and buffer.owner is self._graph:
                self.order.connect(buffer.producer, node)

    def _place(self, node: Node, index: int) -> None:
        base = node.bases[index]
        if base in self._successor or not self._take_over(node, base, node.targets[index].buffer):
            self._enter(copy := self._graph.add(copy_of(base.whole, node.origin)))
            self.order.connect(copy, node)
            node.bases[index] = node.targets[index].buffer.home = copy.target.buffer

    def _place_result(self, store: Node) -> None:
        (base,) = store.bases
        while base in self._successor:
            base = self._successor[base]
        store.bases = [base]
        if store.loads == [base.whole]:
            store.kind, store.loads, store.targets = Kind.BARRIER, [], []  # It is there already.
        elif not self._take_over(store, base, store.target.buffer):
            # As when two values change places. The store keeps its turn as a copy, and a new one comes last.
            result = Buffer(base.dtype, base.count).whole
            last = Node(Kind.STORE, [store.target], [result], "set", bases=[base], is_final=True)
            store.kind, store.function, store.bases = Kind.MAP, "copy", []
            self._enter(self._graph.add(last))
            self._take_over(last, base, result.buffer)

    def _take_over(self, node: Node, base: Buffer, result: Buffer) -> bool:
        earlier = [reader for reader in self._readers[base] if reader is not node]
        if base.producer:
            earlier.append(base.producer)
        if self._has_checks and self._is_seen_by_caller(base):
            earlier.append(self._barrier)
        if not overwrites_safely(node, node, base) or any(self.order.reaches(node, x) for x in earlier):
            return False
        for other in earlier:
            self.order.connect(other, node)
        self._successor[base], result.home = result, base
        return True

    def _is_seen_by_caller(self, buffer: Buffer) -> bool:
        """In an inner graph nothing is: an op that can fail is given a copy."""
        return buffer.root.storage is not Storage.SCRATCH and buffer.root.owner is self._graph


def overwrites_safely(store: Node, reader: Node, base: Buffer) -> bool:
    """Whether the two may share a nest: a step reads only that element of `base` which it writes."""
    reads = [ref for ref in reader.reads if ref.buffer is base]
    if not reads:
        return True
    if store.kind is not Kind.STORE or reader.kind is Kind.CONTRACT or not store.target.access.is_injective:
        return False
    return not store.target.offsets and all(ref == (base, store.target.access, None) for ref in reads)
