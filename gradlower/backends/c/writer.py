"""Prints a module of `nest` ops as a C file and its header."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from gradlower.analysis.liveness import Orders, Routine
from gradlower.analysis.placement import CALLED, Placement
from gradlower.backends.c.description import description_of
from gradlower.backends.c.formulas import c_type, literals
from gradlower.backends.c.graph import Buffer, Kernel, Kind, Node, Ref, Storage
from gradlower.backends.c.interface import Call, Interface, Slot
from gradlower.backends.c.kernels import KernelText
from gradlower.backends.c.loops import block
from gradlower.backends.c.memory import StateAndScratch
from gradlower.backends.c.names import quoted
from gradlower.backends.c.register_tiles import CACHE_BYTES
from gradlower.backends.c.scratch import Schedule, schedule_of, scratch_of
from gradlower.backends.c.threads import SHARED_STEPS
from gradlower.backends.c.tracing import Tracer, assigned_by, shape_of
from gradlower.dialects.dtypes import Array, DType
from gradlower.dialects.functions import reachable
from gradlower.dialects.operation import TableOp
from gradlower.passes.compilation import Compilation
from gradlower.passes.memory_model import MemoryModel
from gradlower.passes.recomputation.eviction import orders_within
from gradlower.passes.state.initializers import initializers_of

_WORD = re.compile(r"\w+")
_DEFINED = re.compile(r"^(?:#define (\w+)|INLINE \w+ (\w+)|typedef .* (\w+);)", re.MULTILINE)
_NUMBERS_PER_LINE = 8


class CFiles(NamedTuple):
    source: str
    header: str
    state_bytes: int
    scratch_bytes: int
    constant_bytes: int


@cache
def _prelude() -> list[tuple[set[str], str]]:
    """Its parts, each with the names that it defines."""
    parts = files(__package__).joinpath("prelude.h").read_text("utf-8").strip().split("\n\n")
    return [({"".join(names) for names in _DEFINED.findall(part)}, part) for part in parts]


def _prelude_for(code: str) -> list[str]:
    words, needed = set(_WORD.findall(code)), list[str]()
    for names, part in reversed(_prelude()):
        if names & words:
            needed.insert(0, part)
            words.update(_WORD.findall(part))
    return needed


def memory_of_c(compilation: Compilation, with_code: Sequence[FuncOp]) -> MemoryModel:
    """Of what `write_c` would write. The copies that only buy speed go before anything is computed again."""
    module, budget = compilation.module, compilation.options.memory
    interface = Interface.of("model", with_code, reachable(module, compilation.entries), {}, ())

    def model(spares_memory: bool) -> StateAndScratch:
        writer = _Writer(module, interface, None, spares_memory)
        calls = zip(with_code, interface.calls, strict=True)
        schedules = {call.key: writer.schedule(entry, call.inputs, call.outputs) for entry, call in calls}
        return StateAndScratch(schedules, interface.state_bytes, spares_memory)

    fastest = model(spares_memory=False)
    if budget is None or all(_largest_buffer(x) < CACHE_BYTES for x in fastest.signatures.values()):
        return fastest  # Without a large buffer, there is no such copy.
    return fastest if fastest.adopt({}).total <= budget else model(spares_memory=True)


def _largest_buffer(routine: Routine) -> int:
    inner = (_largest_buffer(x) for task in routine.tasks for x in task.calls)
    return max([0, *routine.sizes.values(), *inner])


def write_c(compilation: Compilation, with_code: Sequence[FuncOp], stem: str) -> CFiles:
    """The state has the variables of all the entries, and those `with_code` become functions.

    Kernels run again as needed to keep the live buffers within the limit of the compilation's plan.
    """
    module, entries = compilation.module, compilation.entries
    frozen = {name: _whole_value(op) for name, op in compilation.constants.items()}
    taken = [name for names, _ in _prelude() for name in names]
    interface = Interface.of(stem, with_code, reachable(module, entries), frozen, taken)
    plan = compilation.memory
    spares_memory = plan is not None and isinstance(plan.model, StateAndScratch) and plan.model.spares_memory
    writer = _Writer(module, interface, plan and plan.limit, spares_memory)
    functions = [writer.initializer(initializers_of(module, entries))]
    functions += (
        writer.function(entry, call) for entry, call in zip(with_code, interface.calls, strict=True)
    )
    code = [*writer.definitions, *functions]
    header = "\n".join(interface.header(writer.scratch_bytes))
    parts = [
        "/* Written by gradlower. It is C99, and repeats its header, so that it builds on its own. */",
        header,
        "#include <math.h>\n#include <string.h>",
        *_prelude_for("\n".join(code)),
        *writer.arrays,
        *code,
        description_of(interface),
    ]
    return CFiles(
        "\n\n".join(parts) + "\n",
        f"/* Written by gradlower. */\n{header}\n",
        interface.state_bytes,
        max(writer.scratch_bytes, 64),
        writer.constant_bytes,
    )


class _Writer:
    """The names that it makes have no underscore, so no public name can equal one."""

    def __init__(
        self, module: ModuleOp, interface: Interface, limit: int | None, spares_memory: bool
    ) -> None:
        self._module, self._interface, self._limit = module, interface, limit
        self._spares_memory = spares_memory
        self.definitions: list[str] = []
        self.arrays: list[str] = []
        self.scratch_bytes = self.constant_bytes = 0
        self._kernels: dict[tuple[str, ...], str] = {}
        self._constants: dict[tuple[DType, bytes], str] = {}
        self._offsets: dict[Buffer, int] = {}  # Of the newest copy of each root.

    def initializer(self, initializers: Sequence[FuncOp]) -> str:
        """It has no scratch, so every initial value must be a constant."""
        name = self._interface.prefix
        calls = (line for function in initializers for line in self._body(function, [], []))
        body = ["memset(state, 0, sizeof *state);", *(x for x in calls if not x.startswith("memset"))]
        return "\n".join(block(f"void {name}_init({name}_state *state)", body))

    def function(self, entry: FuncOp, call: Call) -> str:
        calls = self._body(entry, call.inputs, call.outputs)
        words = set(_WORD.findall(re.sub(r"/\*.*\*/|(?<=->)\w+", "", "\n".join(calls))))
        parameters = ["state", "arena", *(f"the_{slot.name}" for slot in (*call.inputs, *call.outputs))]
        threads = "PARALLEL " * ("PARALLEL" in words)
        body = [
            "unsigned char *const arena = (unsigned char *)scratch;",
            "const unsigned mode = FLOAT_MODE();",
            "int fault = 0;",
            *(f"(void){name};" for name in parameters if name not in words),
            f"{threads}SET_FLOAT_MODE(mode | FLUSH_SUBNORMALS);",
            *calls,
            *["done:"] * ("goto" in words),
            f"{threads}SET_FLOAT_MODE(mode);",
            "return fault;",
        ]
        return "\n".join(block(self._interface.prototype(call, "the_"), body))

    def _body(self, function: FuncOp, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> list[str]:
        schedule = self.schedule(function, inputs, outputs)
        orders = (self._limit is not None and orders_within([schedule], self._limit, 0)) or {}
        scratch = scratch_of(schedule, orders)
        self.scratch_bytes = max(self.scratch_bytes, scratch.bytes)
        return list(self._calls(schedule, orders, scratch, 0))

    def schedule(self, function: FuncOp, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Schedule:
        state = {x.key: _buffer(x, Storage.STATE, f"state->{x.name}") for x in self._interface.state}
        assigned = assigned_by(self._module, function.body.ops)
        arguments, results = (
            {x.position: _buffer(x, Storage.ARGUMENT, f"the_{x.name}") for x in side}
            for side in (inputs, outputs)
        )
        tracer = Tracer(
            self._module, {key: buffer.whole for key, buffer in state.items()}, self._spares_memory
        )
        tracer.run_into(
            function,
            [arguments[at].whole for at in sorted(arguments)],
            results,
            {x: state[x] for x in assigned},
        )
        return schedule_of(tracer.graph)

    def _calls(self, schedule: Any, orders: Orders, scratch: Placement, base: int) -> Iterator[str]:
        for at, offsets in zip(
            orders.get(schedule, range(len(schedule.tasks))), scratch.offsets, strict=True
        ):
            self._offsets |= {x.root: base + offset for x, offset in offsets.items() if schedule.sizes.get(x)}
            inner = [
                list(self._calls(x, orders, scratch.inner[x], base + offsets[CALLED]))
                for x in schedule.tasks[at].calls
            ]
            yield from self._statement(schedule.kernels[at], inner)

    def _statement(self, kernel: Kernel, inner: Sequence[list[str]]) -> Iterator[str]:
        """`inner` has the lines of a loop's or a branch's graphs."""
        main = kernel.main
        if kernel.origin:
            yield f"/* {quoted(kernel.origin)[1:-1]} */"
        if main.kind is Kind.WHILE:
            yield from block(
                "for (;;)", [*inner[0], f"if (!{self._element(main.targets[-1])}) break;", *inner[1]]
            )
        elif main.kind is Kind.IF:
            yield from block(f"if ({self._element(main.loads[0])})", inner[0])[:-1]
            yield from block("} else", inner[1])
        elif len(kernel.nodes) == 1 and _moves_bytes(main):
            (source,), target = main.loads, main.target
            size = source.access.count * source.buffer.dtype.numpy.itemsize
            if source.buffer.is_in_memory:
                yield f"memcpy({self._address(target)}, {self._address(source)}, {size});"
            else:
                yield f"memset({self._address(target)}, 0, {size});"
        else:
            yield self._call(KernelText(kernel))

    def _call(self, text: KernelText) -> str:
        places = sorted(text.step.pointers.items(), key=lambda item: item[0] in text.step.written)
        parameters = [
            f"{'const ' * (x not in text.step.written)}{c_type(x.dtype)} *RESTRICT {name}"
            for x, name in places
        ]
        body = text.body
        if text.step.faults:
            codes = "".join(f"{x}_fault ? {self._interface.fault(x)} : " for x in text.step.faults)
            body = [*(f"int {x}_fault = 0;" for x in text.step.faults), *body, f"return {codes}0;"]
        if (key := (*parameters, *body)) not in self._kernels:
            self._kernels[key] = name = f"{text.kind.name.lower()}{len(self._kernels) + 1}"
            head = f"KERNEL {'int' if text.step.faults else 'void'} {name}({', '.join(parameters) or 'void'})"
            self.definitions.append("\n".join(block(_wrapped(head), body)))
        call = f"{self._kernels[key]}({', '.join(self._address(x.whole) for x, _ in places)})"
        return (
            f"if ((fault = {call})) goto done;"
            if text.step.faults
            else "PARALLEL " * bool(text.shared_loops) + f"{call};"
        )

    def _element(self, ref: Ref) -> str:
        return f"*({self._address(ref)})"

    def _address(self, ref: Ref) -> str:
        root, type = ref.buffer.root, c_type(ref.buffer.dtype)
        if root.storage is Storage.SCRATCH:
            address = f"({type} *)(arena + {root.count and self._offsets[root]})"
        elif root.storage is Storage.CONSTANT:
            address = self._constant(root)
        else:
            address = f"({type} *)" * (root.dtype.kind in ("bool", "complex")) + root.name
        return address + f" + {ref.access.offset}" * bool(ref.access.offset)

    def _constant(self, buffer: Buffer) -> str:
        assert buffer.value is not None
        if (key := (buffer.dtype, buffer.value.tobytes())) not in self._constants:
            self._constants[key] = name = f"constant{len(self._constants) + 1}"
            self.constant_bytes += buffer.bytes
            numbers = literals(buffer.value, buffer.dtype)
            rows = (numbers[at : at + _NUMBERS_PER_LINE] for at in range(0, len(numbers), _NUMBERS_PER_LINE))
            head = f"static const {c_type(buffer.dtype)} {name}[{buffer.count}] ="
            self.arrays.append("\n".join(block(head, (", ".join(row) + "," for row in rows))) + ";")
        return self._constants[key]


def _whole_value(constant: TableOp) -> Array:
    return np.broadcast_to(constant.attrs["value"].array, shape_of(constant.results[0]))


def _buffer(slot: Slot, storage: Storage, name: str) -> Buffer:
    return Buffer(slot.dtype, slot.count, storage if slot.count else Storage.UNDEFINED, name)


def _moves_bytes(node: Node) -> bool:
    """Whether memcpy or memset does the job."""
    if node.kind is Kind.BITCAST:
        return True
    if node.function not in ("copy", "set") or not node.target.is_dense:
        return False
    if node.count >= SHARED_STEPS and node.target.buffer.root.storage is Storage.SCRATCH:
        return False  # On one thread, it would pull the others' rows out of their caches.
    (source,) = node.loads
    if source.buffer.is_in_memory:
        return source.is_dense
    return source.buffer.storage is not Storage.IOTA and not any(source.buffer.number.tobytes())


def _wrapped(head: str) -> str:
    parameters = re.sub(r"(?<!,) ", "\0", head)
    return textwrap.fill(parameters, 110, subsequent_indent=" " * 8).replace("\0", " ")
