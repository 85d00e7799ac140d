"""Lets a loop compute again the items that an earlier loop stored for it, from the stored states.

The gradient of an LSTM then needs two buffers in place of seven.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue, SSAValues

from gradlower.analysis.buffered_loops import BufferedLoop
from gradlower.analysis.facts import Facts
from gradlower.analysis.memory import bytes_of
from gradlower.analysis.row_accesses import INDEX_OPERAND, READ, WRITE, Cursor
from gradlower.analysis.slices import passed_through
from gradlower.dialects.functions import callees, returned, terminator
from gradlower.dialects.operation import effect_of
from gradlower.dialects.table import Effect
from gradlower.rules.builder import inserted

# The bytes that replayed ops may read for each byte that is no longer stored. A nest copies a stored byte
# about 13 times at each of its two or three levels.
_MAX_TRAFFIC = 20


class Replay:
    """What `reader` can compute for itself of the rows that `writer` leaves to it alone."""

    def __init__(self, writer: BufferedLoop, reader: BufferedLoop, facts: Facts) -> None:
        self._writer, self._reader, self._facts = writer, reader, facts
        items = {at: item for at in writer.buffers if (item := self._item_in(at)) is not None}
        handed = [(at, position) for at in items for position in self._positions_in_reader(at)]
        # One row of each buffer must stand for the same step.
        self._cursor = writer.buffers[handed[0][0]].cursor if handed else None
        self._stored = {item: at for at, item in items.items() if writer.buffers[at].cursor == self._cursor}
        self._computable = self._computable_values()
        self._items = {
            position: items[at]
            for at, position in handed
            if writer.buffers[at].cursor == self._cursor and items[at] in self._computable
        }

    @property
    def saved_bytes(self) -> int:
        """In each step."""
        return sum(map(bytes_of, self._items.values()))

    @property
    def pays(self) -> bool:
        ops, row_of = self._ops_for(self._items.values()), self._writer.accesses.row_of
        touched = ([row] if (row := row_of(op)) else op.operands for op in ops)
        return sum(bytes_of(x) for values in touched for x in values) <= _MAX_TRAFFIC * self.saved_bytes

    def apply(self) -> None:
        """Leaves the buffers unused, for `prune` to remove."""
        reads = {op: at for at in self._items for op in self._reader.buffers[at].ops}
        by_cursor: dict[Cursor, dict[SSAValue, SSAValue]] = {}
        for read in [op for op in self._reader.body.body.ops if op in reads]:
            item = self._items[reads[read]]
            copies = by_cursor.setdefault(self._reader.buffers[reads[read]].cursor, {})
            for op in self._ops_for([item]):
                if op.results[0] not in copies:
                    self._fetch(op.operands, read, copies)
                    self._reader.body.body.block.insert_op_before(copy := op.clone(copies), read)
                    copy.location = op.location
            self._fetch([item], read, copies)
            read.results[0].replace_all_uses_with(copies[item])
            self._reader.body.body.block.erase_op(read)

    def _item_in(self, at: int) -> SSAValue | None:
        """The value of the writer's body of which a buffer ends up with one in each row."""
        write, *others = self._writer.buffers[at].ops
        if others or write.name != WRITE or write.results[0] is not returned(self._writer.body)[at]:
            return None
        row, buffer = write.operands[1], self._facts[write.operands[0]]
        if not isinstance(row, OpResult) or row.op.name != "tf.Reshape":
            return None
        fills_its_row = self._facts[row.op.operands[0]].shape == self._facts[row].dims[1:] == buffer.dims[1:]
        return row.op.operands[0] if fills_its_row and self._writer.visits_each_row(at, self._facts) else None

    def _positions_in_reader(self, at: int) -> Iterator[int]:
        """Where the reader takes a buffer that nothing else uses, if it only reads each row."""
        result, reader = self._writer.op.results[at], self._reader
        if (use := result.get_unique_use()) and use.operation is reader.op and use.index in reader.buffers:
            is_kept = reader.buffers[use.index].is_written or reader.op.results[use.index].first_use
            if not is_kept and reader.visits_each_row(use.index, self._facts):
                yield use.index

    def _computable_values(self) -> set[SSAValue]:
        """Those of the writer's body that need no row of their own."""
        body = self._writer.body
        counters = [self._cursor.counter] if self._cursor else []
        values = set[SSAValue](body.args[at] for at in (*passed_through(body), *counters))
        for op in list(body.body.ops)[:-1]:
            is_pure = effect_of(op) is Effect.NONE and not callees(op)
            if is_pure and all(x in values or x in self._stored for x in op.operands):
                values.update(op.results)
        return values

    def _ops_for(self, items: Iterable[SSAValue]) -> list[Operation]:
        needed, ops = self._computable.intersection(items), []
        for op in reversed(list(self._writer.body.body.ops)):
            if not needed.isdisjoint(op.results):
                needed.update(self._computable.intersection(op.operands))
                ops.append(op)
        return ops[::-1]

    def _fetch(self, values: Sequence[SSAValue], read: Operation, copies: dict[SSAValue, SSAValue]) -> None:
        """Adds to `copies` what the writer had for these values in the step whose row `read` takes."""
        index, loop = read.operands[INDEX_OPERAND[READ]], self._writer.op
        for value in (x for x in values if x not in copies):
            if value not in self._computable:
                copies[value] = inserted(
                    read, READ, self._passed(loop.results[self._stored[value]]), index, 0
                )
                continue
            assert isinstance(value, BlockArgument) and self._cursor
            is_counter = value.index == self._cursor.counter
            copies[value] = (
                inserted(read, "tf.Sub", index, self._cursor.offset)
                if is_counter
                else self._passed(loop.operands[value.index])
            )

    def _passed(self, value: SSAValue) -> SSAValue:
        """The argument of the reader's body that holds a value from outside, which is added if need be."""
        loop, cond, body = self._reader.op, self._reader.cond, self._reader.body
        if found := [at for at in passed_through(body) if loop.operands[at] is value]:
            return body.args[found[0]]
        tensor, position = replace(self._facts[value], value=None), len(loop.operands)
        added = [x.body.block.insert_arg(tensor.type, position) for x in (cond, body)]
        terminator(body).operands = [*returned(body), body.args[position]]
        loop.operands = [*loop.operands, value]
        loop.results = SSAValues([*loop.results, result := OpResult(tensor.type, loop, position)])
        for new in (*added, result):
            self._facts[new] = tensor
        return body.args[position]
