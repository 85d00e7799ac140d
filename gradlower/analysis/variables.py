"""Which variable a handle is, and what a program does with its variables."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from gradlower.analysis.slices import source_of
from gradlower.dialects.dtypes import RESOURCE
from gradlower.dialects.functions import callees
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import effect_of, has_side_effects, in_family
from gradlower.dialects.sizes import IllTyped
from gradlower.dialects.state import ASSIGN, READ
from gradlower.dialects.table import Effect
from gradlower.dialects.tensor import Tensor
from gradlower.errors import LoweringError


def variable_of(handle: SSAValue) -> str | None:
    """The name of the variable, where a handle is made in the function that uses it."""
    if not in_family(op := source_of(handle).owner, "handle"):
        return None
    return "/".join(filter(None, (op.attrs["container"], op.attrs["shared_name"])))


def variable_accessed(op: Operation) -> str | None:
    """The name of the variable that an op reads or assigns, if that is known."""
    return variable_of(op.operands[0]) if in_family(op, "read") or in_family(op, "assignment") else None


def takes_a_variable(op: Operation) -> bool:
    return any(Tensor.of_type(operand.type).dtype is RESOURCE for operand in op.operands)


def may_assign(callers: Sequence[FuncOp], functions: Mapping[str, FuncOp]) -> bool:
    """Whether these functions, or those that they run, can change a variable. Initial values do not count."""
    return any(
        may_assign([functions[name] for name in names], functions)
        if (names := callees(op))
        else has_side_effects(op) and takes_a_variable(op)
        for function in callers
        for op in function.body.ops
        if not in_family(op, "once")
    )


def effect_orders(ops: Sequence[Operation]) -> Iterable[tuple[int, int]]:
    """Pairs of ops that must stay in order. An effect on no known variable may be one on any."""
    barrier: list[int] = []
    since_barrier: list[int] = []
    written: dict[str, list[int]] = {}
    read: dict[str, list[int]] = {}
    for index, op in enumerate(ops):
        if effect_of(op) is Effect.NONE:
            continue
        if (variable := variable_accessed(op)) is None:
            earlier = barrier + since_barrier
            barrier, since_barrier, written, read = [index], [], {}, {}
        else:
            earlier = barrier + written.get(variable, [])
            since_barrier.append(index)
            if effect_of(op) is Effect.WRITE:
                earlier += read.pop(variable, [])
                written[variable] = [index]
            else:
                read.setdefault(variable, []).append(index)
        yield from ((before, index) for before in earlier)


@dataclass
class Variable:
    name: str
    handles: list[Operation] = field(default_factory=list)
    reads: list[Operation] = field(default_factory=list)
    assignments: list[Operation] = field(default_factory=list)
    # Whether some other op takes its handle. Nothing is known then, and the variable stays as it is.
    escapes: bool = False

    @property
    def held(self) -> Tensor:
        """A read copies as many bytes as its declared result has, so the shape must never change."""
        declared = [held for op in self.handles if (held := Tensor.of_type(op.results[0].type).holds)]
        declared += [Tensor.of_type(op.results[0].type) for op in self.reads]
        assigned = [Tensor.of_type(op.operands[1].type) for op in self.assignments]
        try:
            held = reduce(Tensor.merged, declared + assigned)
            if any(x.is_static for x in declared) or (assigned and all(x.is_static for x in assigned)):
                return held
        except IllTyped:
            pass
        types = ", ".join(dict.fromkeys(map(str, declared + assigned)))
        message = f"the variable '{self.name}' has no fixed type ({types}); create it with its final shape"
        raise LoweringError(at_op((self.assignments or self.handles)[-1], message))

    def new_handle(self) -> Operation:
        return self.handles[0].clone()


def variables_of(functions: Iterable[FuncOp]) -> dict[str, Variable]:
    """Those that some op uses, by name, in order of first use."""
    found: dict[str, Variable] = {}
    for op in (op for function in functions for op in function.body.ops):
        if in_family(op, "handle") and op.results[0].first_use:
            name = variable_of(op.results[0])
            assert name is not None
            variable = found.setdefault(name, Variable(name))
            variable.handles.append(op)
            for use in op.results[0].uses:
                variable.escapes |= use.index > 0 or use.operation.name not in (READ, ASSIGN)
        elif op.name in (READ, ASSIGN):
            if (name := variable_of(op.operands[0])) is None:
                message = (
                    "cannot tell which variable this is; compile the SavedModel, tf.Module or tf.function "
                    "that owns it, and do not choose between variables at run time"
                )
                raise LoweringError(at_op(op, message))
            (found[name].reads if op.name == READ else found[name].assignments).append(op)
    return found
