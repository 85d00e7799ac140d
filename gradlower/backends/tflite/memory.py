"""The memory models of LiteRT and of Micro."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from xdsl.ir import Operation, SSAValue

from gradlower.analysis.liveness import Orders, Routine
from gradlower.analysis.memory import elements_of
from gradlower.analysis.placement import placed
from gradlower.backends.tflite.arena import Costs, arena_usage
from gradlower.backends.tflite.modes import modes_of
from gradlower.backends.tflite.passes.aliasing import protect_function
from gradlower.dialects.functions import reachable, signature_key
from gradlower.dialects.operation import TableOp, effect_of, in_family
from gradlower.dialects.table import Effect
from gradlower.dialects.tensor import Tensor
from gradlower.passes.compilation import Compilation
from gradlower.passes.memory_model import Usage
from gradlower.passes.recomputation.functions import Functions

_LITERT_ALIGNMENT = 64
_ONLY_MOVE = (
    "batch_to_space_nd bitcast broadcast_to concatenation depth_to_space dilate dynamic_update_slice "
    "embedding_lookup expand_dims fill gather gather_nd mirror_pad pack pad padv2 reshape reverse_v2 shape "
    "slice space_to_batch_nd space_to_depth split split_v squeeze strided_slice tile transpose unpack"
)


class _Builtins(Functions):
    def flops_of(self, op: Operation) -> int:
        """A multiply-add counts as two, and any other arithmetic as one for each element."""
        name = op.name.removeprefix("tfl.")
        if effect_of(op) is not Effect.NONE or name in _ONLY_MOVE.split() or not op.operands:
            return 0
        shapes = [Tensor.of_type(x.type).shape or () for x in op.operands]
        sizes = [[size if isinstance(size, int) else 1 for size in shape] for shape in shapes]
        match name:
            case "conv_2d" | "fully_connected":
                terms = sizes[1][1:]
            case "depthwise_conv_2d" | "conv_3d":
                terms = sizes[1][:-1]
            case "batch_matmul":
                terms = sizes[0][-2:-1] if op.attrs["adj_x"] else sizes[0][-1:]  # type: ignore[attr-defined]
            case "transpose_conv" | "conv_3d_transpose":
                return 2 * elements_of(op.operands[2]) * math.prod(sizes[1][:-1])
            case _:
                return max(map(elements_of, (*op.operands, *op.results)), default=0)
        return 2 * elements_of(op.results[0]) * math.prod(terms)

    def may_fail(self, op: Operation) -> bool:
        return op.name in ("tfl.gather", "tfl.gather_nd")


class _OnLiteRt(_Builtins):
    keeps_arguments = True


class PlannedTensors:
    """LiteRT gives each signature an arena of its own, so the largest counts."""

    total_is, fixed_is, task_bytes = "planned tensors", "", 0

    def __init__(self, compilation: Compilation) -> None:
        self._module = compilation.module
        self._functions = _OnLiteRt(self._module)
        self.signatures = {
            signature_key(x): self._functions.routine(x.sym_name.data) for x in compilation.entries
        }

    def adopt(self, orders: Orders) -> Usage:
        for function in self._functions.reorder(orders):
            protect_function(function)  # Which buffers LiteRT shares depends on the number of their users.
        now = _OnLiteRt(self._module)
        arenas = (
            placed(now.routine(x.name), {}, lambda _: _LITERT_ALIGNMENT) for x in self.signatures.values()
        )
        return Usage(max((arena.bytes for arena in arenas), default=0), 0)


class Arena:
    total_is, fixed_is = "arena", "variables and Micro's records of the ops"

    def __init__(self, compilation: Compilation, costs: Costs) -> None:
        self._compilation, self._costs, self.task_bytes = compilation, costs, costs.operator + costs.tensor
        self._functions = _Builtins(compilation.module)
        (main,) = compilation.entries
        whole, modes = self._functions.routine(main.sym_name.data), modes_of(main)
        ops = [op for op in main.body.ops if not in_family(op, "literal")]
        self.signatures = {
            mode.key: _in_mode(whole, ops, number) if len(modes) > 1 else whole
            for number, mode in enumerate(modes)
        }

    def adopt(self, orders: Orders) -> Usage:
        self._functions.reorder(orders)
        return arena_usage(reachable(self._compilation.module, self._compilation.entries), self._costs)


def _in_mode(main: Routine, ops: list[Operation], mode: int) -> Routine:
    """The function that picks a signature, with only the calls that this mode makes. Its order is final."""
    tasks = []
    for task, op in zip(main.tasks, ops, strict=True):
        is_picked = task.calls and mode in _modes(op.operands[0])
        tasks.append(replace(task, repeatable_until=-1, calls=task.calls[:1] if is_picked else ()))
    return Routine(main.name, tasks, main.sizes)


def _modes(condition: SSAValue) -> Iterator[int]:
    """The numbers that a condition compares the mode with."""
    if isinstance(op := condition.owner, TableOp) and op.name == "tfl.equal":
        yield from (
            x.owner.attrs["value"].array.item() for x in op.operands if in_family(x.owner, "constant")
        )
    elif isinstance(op, TableOp):
        yield from (mode for x in op.operands for mode in _modes(x))
