"""Routines for a runtime that runs a function's ops one by one, each into a tensor of its own."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from gradlower.analysis.liveness import Orders, Routine, Task
from gradlower.analysis.memory import bytes_of
from gradlower.analysis.variables import effect_orders
from gradlower.dialects.functions import callees, functions_of
from gradlower.dialects.locations import label_of
from gradlower.dialects.operation import effect_of, in_family
from gradlower.dialects.table import Effect


class Functions(ABC):
    """A back end says in a subclass what it knows of its ops."""

    keeps_arguments = False  # Whether those stay in memory until their function returns.

    def __init__(self, module: ModuleOp) -> None:
        self._by_name = functions_of(module)
        self._routines: dict[str, Routine] = {}
        self._sources: dict[Routine, list[tuple[Operation, Sequence[SSAValue]]]] = {}
        self._reordered: list[Routine] = []

    @abstractmethod
    def flops_of(self, op: Operation) -> int: ...

    @abstractmethod
    def may_fail(self, op: Operation) -> bool: ...

    def routine(self, name: str) -> Routine:
        if name not in self._routines:
            function = self._by_name[name]
            ops = [op for op in function.body.ops if not in_family(op, "literal")]
            sizes = {x: bytes_of(x) for x in (*function.args, *(x for op in ops for x in op.results))}
            until = [-1 if effect_of(op) is Effect.WRITE else math.inf for op in ops]
            for before, after in effect_orders(ops):
                until[before] = min(until[before], after)
            tasks = []
            for op, last in zip(ops, until, strict=True):
                kept = function.args if self.keeps_arguments and op is ops[-1] else ()
                reads = [x for x in dict.fromkeys((*op.operands, *kept)) if x in sizes]
                calls = [self.routine(x) for x in callees(op) if not in_family(op, "once")]
                flops, label = self.flops_of(op), partial(label_of, op)
                tasks.append(Task(reads, op.results, flops, label, last, {}, calls, self.may_fail(op)))
            self._routines[name] = routine = Routine(name, tasks, sizes)
            self._sources[routine] = [(op, tuple(op.operands)) for op in ops]
        return self._routines[name]

    def reorder(self, orders: Orders) -> list[FuncOp]:
        """Starts from each function as it was at first, and gives those that now differ from that."""
        for routine in dict.fromkeys((*self._reordered, *orders)):
            self._rebuild(routine, orders.get(routine, range(len(routine.tasks))))
        self._reordered = list(orders)
        return [self._by_name[routine.name] for routine in orders]

    def _rebuild(self, routine: Routine, order: Sequence[int]) -> None:
        block, sources = self._by_name[routine.name].body.block, self._sources[routine]
        originals = {op for op, _ in sources}
        for op in [op for op in block.ops if not in_family(op, "literal")]:
            op.detach()
            if op not in originals:
                op.drop_all_references()
        newest: dict[SSAValue, SSAValue] = {}
        for original, operands in (sources[index] for index in order):
            op = original.clone() if original.parent else original
            op.location = original.location
            if (current := tuple(newest.get(x, x) for x in operands)) != tuple(op.operands):
                op.operands = current
            newest.update(zip(original.results, op.results, strict=True))
            block.add_op(op)
