"""Finds the buffers of a loop in which each iteration touches one row, next to that of the one before."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from gradlower.analysis.facts import Facts
from gradlower.analysis.trip_counts import counter_of
from gradlower.dialects.dtypes import I32
from gradlower.dialects.functions import returned

READ, WRITE = "tf.GatherV2", "tf.XlaDynamicUpdateSlice"
INDEX_OPERAND = {READ: 1, WRITE: 2}


class Cursor(NamedTuple):
    """A row's index, as a loop-carried counter plus a constant."""

    counter: int  # Its position among the loop-carried values.
    offset: int
    step: int  # 1 or -1.


class Buffer(NamedTuple):
    cursor: Cursor
    is_written: bool
    ops: list[Operation]  # Those that read it, or make a new version of it or a term to add to it.


class RowAccesses:
    """`iotas` are the positions of loop-invariant vectors that hold 0, 1, 2 and so on."""

    def __init__(self, body: FuncOp, facts: Facts, iotas: Collection[int] = ()) -> None:
        self._body, self._facts, self._iotas = body, facts, {body.args[at] for at in iotas}

    def buffer(self, argument: BlockArgument) -> Buffer | None:
        """None unless the body only ever touches the argument's row at one cursor."""
        versions, ops = set[SSAValue]([argument]), list[Operation]()
        for op in list(self._body.body.ops)[:-1]:
            if versions.isdisjoint(op.operands):
                continue
            others = [x for x in op.operands if x not in versions]
            if len(others) != len(op.operands) - 1:
                return None
            if op.name in ("tf.AddV2", "tf.AddN") and all(self._is_lone_row(x, argument) for x in others):
                ops += [x.op for x in others if isinstance(x, OpResult)]
            elif op.operands[0] not in versions or self.row_of(op) is None:
                return None
            ops.append(op)
            versions.update(op.results if op.name != READ else ())
        cursors = {self.cursor(op.operands[INDEX_OPERAND[op.name]]) for op in ops if op.name in INDEX_OPERAND}
        results = [at for at, x in enumerate(returned(self._body)) if x in versions]
        if results != [argument.index] or len(cursors) != 1 or (cursor := cursors.pop()) is None:
            return None
        return Buffer(cursor, len(versions) > 1, ops)

    def row_of(self, op: Operation) -> SSAValue | None:
        """The row that an op reads or writes, if it touches just one."""
        operands = self._facts.of(op.operands)
        if op.name not in INDEX_OPERAND or not operands[0].shape:
            return None
        if op.name == READ:
            return op.results[0] if operands[1].shape == () and operands[2].number == 0 else None
        return op.operands[1] if (operands[1].shape or ())[:1] == (1,) else None

    def cursor(self, index: SSAValue) -> Cursor | None:
        """Follows the first element of `index` back to a counter, also through the checks of its range."""
        facts = self._facts
        if facts[index].dtype is not I32:
            return None
        if isinstance(index, BlockArgument):
            counter = counter_of(0, index, returned(self._body)[index.index], facts)
            return Cursor(index.index, 0, counter.step) if counter and abs(counter.step) == 1 else None
        assert isinstance(index, OpResult)
        match index.op.name, list(index.op.operands):
            case "tf.Reshape" | "tf.Pack", [first, *_]:
                return self.cursor(first)
            case "tf.GatherV2", [table, position, _] if table in self._iotas:
                return self.cursor(position)
            case "tf.ConcatV2" | "tf.GatherV2", [first, *_] if facts[first].shape == (1,):
                return self.cursor(first)
            case "tf.AddV2" | "tf.Sub" as name, [first, second] if isinstance(n := facts[second].number, int):
                found = self.cursor(first)
                return found and found._replace(offset=found.offset + (-n if name == "tf.Sub" else n))
        return None

    def records_its_index(self, buffer: Buffer) -> bool:
        """Whether each iteration writes the index of its row into that row of a vector."""
        write, *others = buffer.ops
        is_plain = not others and write.name == WRITE and self._facts[write.operands[1]].shape == (1,)
        is_kept = write.results[0] in returned(self._body)
        return is_plain and is_kept and self.cursor(write.operands[1]) == buffer.cursor

    def _is_lone_row(self, term: SSAValue, buffer: SSAValue) -> bool:
        """A gradient adds to one row by way of a whole buffer of zeros."""
        if not isinstance(term, OpResult) or term.op.name != WRITE or not term.has_one_use():
            return False
        zeros = term.op.operands[0]
        if isinstance(zeros, OpResult) and zeros.op.name == "tf.BroadcastTo":
            zeros = zeros.op.operands[0]
        constant = self._facts[zeros].constant
        is_whole = self._facts[term].shape == self._facts[buffer].shape
        return is_whole and constant is not None and not constant.any() and self.row_of(term.op) is not None
