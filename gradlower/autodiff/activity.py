"""Which values vary with the chosen inputs. Only those get a gradient."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from gradlower.analysis.variables import variable_of
from gradlower.dialects.dtypes import INEXACT, RESOURCE, VARIANT
from gradlower.dialects.functions import callees
from gradlower.dialects.operation import TableOp, effect_of
from gradlower.dialects.table import Effect
from gradlower.dialects.tensor import Tensor
from gradlower.rules.library import Rules
from gradlower.rules.model import Literal

BRANCHES = ("tf.If", "tf.StatelessIf", "tf.Case", "tf.StatelessCase")
LOOPS = ("tf.While", "tf.StatelessWhile")


def is_float(value: SSAValue) -> bool:
    """Whether the elements are floats, real or complex."""
    return Tensor.of_type(value.type).dtype.kind in INEXACT


def _can_vary(tensor: Tensor) -> bool:
    """Whether a tensor can have a gradient. A quantized one can, so that a path through it is an error."""
    if tensor.dtype is VARIANT:
        return tensor.holds is None or _can_vary(tensor.holds)
    return tensor.dtype.kind in (*INEXACT, "opaque")


class Activity:
    def __init__(self, functions: Mapping[str, FuncOp], rules: Rules) -> None:
        self._functions, self._rules = functions, rules
        # The variables that have been given a value that varies. None stands for any variable.
        self._stored: frozenset[str | None] = frozenset()
        self._known: dict[Hashable, frozenset[int]] = {}

    def spread(self, ops: Iterable[Operation], active: set[SSAValue]) -> None:
        """Adds to `active` the results that vary with it."""
        for op in ops:
            varying = frozenset(index for index, operand in enumerate(op.operands) if operand in active)
            if varying or self._stored:
                results = (op.results[index] for index in self._results(op, varying))
                active.update(result for result in results if _can_vary(Tensor.of_type(result.type)))

    def carried(self, loop: TableOp, varying: frozenset[int]) -> frozenset[int]:
        """The loop variables that vary at the start of some iteration."""
        while True:
            before = varying, self._stored
            varying |= self._through(loop.attrs["body"], varying)
            if (varying, self._stored) == before:
                return varying

    def _results(self, op: Operation, varying: frozenset[int]) -> Collection[int]:
        everything = range(len(op.results))
        if not isinstance(op, TableOp):
            return everything if varying else ()
        if op.name in LOOPS:
            return self.carried(op, varying)
        if op.name in BRANCHES:
            arguments = frozenset(index - 1 for index in varying if index)
            return {index for name in callees(op) for index in self._through(name, arguments)}
        if handles := [x for x in op.operands if Tensor.of_type(x.type).dtype is RESOURCE]:
            variable = variable_of(handles[0]) if len(handles) == 1 else None
            if effect_of(op) is Effect.WRITE and varying:
                self._stored |= {variable}
            is_stored = variable is None or not self._stored.isdisjoint((variable, None))
            return everything if is_stored or varying else ()
        return everything if varying and not self._stops_gradients(op) else ()

    def _through(self, name: str, varying: frozenset[int]) -> frozenset[int]:
        if (key := (name, varying, self._stored)) not in self._known:
            *ops, end = self._functions[name].body.block.ops
            active: set[SSAValue] = {self._functions[name].args[index] for index in varying}
            self.spread(ops, active)
            self._known[key] = frozenset(index for index, x in enumerate(end.operands) if x in active)
        return self._known[key]

    def _stops_gradients(self, op: TableOp) -> bool:
        formulas = [formula for rule in self._rules.gradients(op.row) for formula in rule.formulas.values()]
        return bool(formulas) and all(isinstance(x, Literal) and x.value is None for x in formulas)
