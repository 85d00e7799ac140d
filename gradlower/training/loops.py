"""The layers in a loop's body, such as a recurrent one's, take their weights as loop-carried values."""

from __future__ import annotations

from collections import Counter

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from gradlower.dialects.functions import callees, functions_of, terminator
from gradlower.dialects.operation import TableOp, create_op


class Loops:
    """The loops of one function that have their condition and body to themselves."""

    def __init__(self, module: ModuleOp, entry: FuncOp) -> None:
        self._entry, self._functions = entry, functions_of(module)
        calls = Counter(name for x in self._functions.values() for op in x.body.ops for name in callees(op))
        self._by_body: dict[Operation | None, TableOp] = {
            self._functions[op.attrs["body"]]: op
            for op in entry.body.ops
            if isinstance(op, TableOp) and op.name == "tfl.while" and {calls[x] for x in callees(op)} == {1}
        }
        self._carried: dict[tuple[SSAValue, FuncOp], SSAValue] = {}

    @property
    def ops(self) -> list[Operation]:
        """The function's ops, with those of a body ahead of their loop."""
        bodies: dict[Operation, list[Operation]] = {
            loop: list(body.regions[0].ops)[:-1] for body, loop in self._by_body.items() if body
        }
        return [x for op in self._entry.body.ops for x in (*bodies.get(op, ()), op)]

    def outer(self, op: Operation) -> Operation:
        """The loop that runs an op, or else the op itself."""
        return self._by_body.get(op.parent_op(), op)

    def as_seen_by(self, op: Operation, value: SSAValue) -> SSAValue:
        """A value of the function itself, which a loop then has to carry into its body."""
        if not isinstance(body := op.parent_op(), FuncOp) or (loop := self._by_body.get(body)) is None:
            return value
        if (value, body) not in self._carried:
            functions = [self._functions[loop.attrs["cond"]], body]
            _, inside = (x.body.block.insert_arg(value.type, len(x.args)) for x in functions)
            terminator(body).operands = [*terminator(body).operands, inside]
            types = [*loop.result_types, value.type]
            wider = create_op(loop.row, [*loop.operands, value], loop.attrs, types, loop.location)
            self._entry.body.block.insert_op_before(wider, loop)
            for old, new in zip(loop.results, wider.results, strict=False):
                old.replace_all_uses_with(new)
            self._entry.body.block.erase_op(loop)
            for function in functions:
                function.update_function_type()
            self._by_body[body], self._carried[value, body] = wider, inside
        return self._carried[value, body]
