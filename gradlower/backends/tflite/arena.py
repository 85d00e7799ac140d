"""How large an arena TFLite Micro needs: its memory planner replayed, plus its bookkeeping."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue

from gradlower.analysis.liveness import Lifetime
from gradlower.analysis.memory import bytes_of
from gradlower.analysis.placement import first_fit
from gradlower.analysis.variables import variable_accessed
from gradlower.dialects.functions import callees
from gradlower.dialects.operation import TableOp, in_family
from gradlower.dialects.tensor import Tensor
from gradlower.dialects.verbatim import is_verbatim
from gradlower.passes.memory_model import Usage


@dataclass(frozen=True)
class Costs:
    """In bytes. These are the keys of a target's `arena` table, which explains them."""

    alignment: int
    fixed: int
    subgraph: int
    port: int
    quantised_port: int
    tensor: int
    variable: int
    operator: int
    planner: int
    lifetime: int
    placement: int
    scratch_buffers: Mapping[str, int]
    kernels: Mapping[str, int]
    per_output_channel: Mapping[str, int]

    def aligned(self, size: int) -> int:
        return -(-size // self.alignment) * self.alignment

    def of_operator(self, op: Operation) -> int:
        size = self.operator + self.kernels.get(op.name, 0)
        if each := self.per_output_channel.get(op.name):
            size += 2 * self.aligned(each * int(Tensor.of_type(op.results[0].type).dims[-1]) // 2)
        return size


def arena_usage(functions: list[FuncOp], costs: Costs) -> Usage:
    """`functions` are the subgraphs, in the file's order."""
    main = functions[0]
    tensors = [x for f in functions for x in (*f.args, *(x for op in f.body.ops for x in op.results))]
    lifetimes = _Lifetimes({function.sym_name.data: function for function in functions})
    lifetimes.visit(main)
    planned = [(costs.aligned(size), *lifetimes.spans[x]) for x in tensors if (size := bytes_of(x))]
    operators = [op for function in functions for op in operators_of(function)]
    # A quantised mean adds up in i32.
    sums = [op.results[0] for op in operators if op.name == "tfl.mean" and is_verbatim(op)]
    planned += [(costs.aligned(4 * bytes_of(x)), *lifetimes.spans[x]) for x in sums]
    scratch = sum(costs.scratch_buffers.get(op.name, 0) for op in operators)
    kept = (
        costs.fixed
        + costs.subgraph * len(functions)
        + costs.tensor * len(tensors)
        + sum(map(costs.of_operator, operators))
        + sum(costs.variable + costs.aligned(size) for size in variable_sizes(functions).values())
    )
    planning = costs.lifetime * (len(tensors) + scratch) + costs.placement * (len(planned) + scratch)
    ports = [Tensor.of_type(x) for x in (*main.function_type.inputs, *main.function_type.outputs)]
    running = _packed_size(planned) + sum(
        costs.port + costs.quantised_port * (not x.dtype.is_numeric) for x in ports
    )
    return Usage(costs.aligned(kept + max(costs.planner + planning, running)), kept)


def operators_of(function: FuncOp) -> list[TableOp]:
    return [op for op in function.body.ops if isinstance(op, TableOp) and not in_family(op, "literal")]


def variable_sizes(functions: Iterable[FuncOp]) -> dict[str, int]:
    sizes = {}
    for op in (op for function in functions for op in function.body.ops):
        if (variable := variable_accessed(op)) is not None:
            value = (*op.operands, *op.results)[-1]
            tensor = Tensor.of_type(value.type)
            sizes[variable] = int(np.prod(list(map(int, tensor.dims)))) * tensor.dtype.numpy.itemsize
    return sizes


class _Lifetimes:
    """The first and the last step at which each tensor is in use. An op lasts as long as its subgraphs."""

    def __init__(self, functions: Mapping[str, FuncOp]) -> None:
        self._functions = functions
        self._step = 0
        self.spans: dict[SSAValue, tuple[int, int]] = {}

    def visit(self, function: FuncOp) -> None:
        self._use(function.args)
        for op in function.body.ops:
            if not isinstance(op, ReturnOp) and not in_family(op, "literal"):
                self._step += 1
            self._use(op.results)
            for name in callees(op):
                self._step += 1
                self.visit(self._functions[name])
            self._use((*op.operands, *op.results))

    def _use(self, values: Iterable[SSAValue]) -> None:
        for value in values:
            self.spans[value] = self.spans.get(value, (self._step,))[0], self._step


def _packed_size(buffers: list[tuple[int, int, int]]) -> int:
    """Of each (size, first step, last step). Micro places the largest first, and of equal ones the last."""
    lives = [Lifetime(*x, None) for x in sorted(buffers, key=lambda buffer: buffer[0])[::-1]]
    ends = (offset + x.bytes for x, offset in zip(lives, first_fit(lives, lambda _: 1), strict=True))
    return max(ends, default=0)
