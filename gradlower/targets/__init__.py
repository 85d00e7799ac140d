"""A target is data: patterns/targets/NAME/ holds its legal ops with their limits, and its tuning rules."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

from gradlower.dialects.dtypes import ABSENT
from gradlower.dialects.functions import callees
from gradlower.dialects.operation import TableOp
from gradlower.dialects.sizes import product
from gradlower.errors import InputError, suggest
from gradlower.rules.facts import Facts
from gradlower.rules.library import Rules, builtin_rules
from gradlower.targets.arena import Costs

DEFAULT_TARGET = "litert"
_DESCRIPTION = "target.toml"


@dataclass(frozen=True)
class Limits:
    """What one kernel accepts. The fields are the keys of an entry in the target's .toml files."""

    types: str | None = None  # The element types of the data.
    data: int = 0  # Which operand that is.
    indices: str | None = None  # The element types of the other integer operands.
    results: str | None = None
    rank: int | None = None
    constant: tuple[int, ...] = ()  # The operands that must be constants.
    operands: int | None = None  # How many there may be.
    axes: int | None = None  # How many a reduction takes at once.
    taps: int | None = None  # How many elements a pool's window may hold.
    step: int | None = None  # The largest stride or dilation.

    def objection(self, op: TableOp, facts: Facts) -> str | None:
        operands = [facts[operand] for operand in op.operands]
        results = [facts[result] for result in op.results]
        data = operands[self.data : self.data + 1]
        indices = [x for i, x in enumerate(operands) if x.dtype.kind == "int" and i != self.data]
        for role, allowed, tensors in (
            ("", self.types, data),
            (" indices", self.indices, indices),
            (" results", self.results, results),
        ):
            for tensor in tensors if allowed else ():
                if allowed and tensor.dtype.name not in allowed.split():
                    return f"takes {', '.join(allowed.split())}{role}, not {tensor.dtype}"
        ranks = [len(x.shape or ()) for x in (*operands, *results) if x.dtype is not ABSENT]
        if self.rank is not None and max(ranks, default=0) > self.rank:
            return f"takes ranks up to {self.rank}, not {max(ranks)}"
        if self.operands is not None and len(operands) > self.operands:
            return f"takes up to {self.operands} operands, not {len(operands)}"
        if self.axes is not None and operands[1].is_static and product(operands[1].dims) > self.axes:
            return f"takes up to {self.axes} axes at once"
        if self.taps is not None and op.attrs["filter_height"] * op.attrs["filter_width"] > self.taps:
            return f"is accurate for windows of up to {self.taps} elements"
        for name, step in op.attrs.items() if self.step else ():
            if name.startswith(("stride", "dilation")) and step > self.step:
                return f"takes strides and dilations up to {self.step}, not {step}"
        for position in self.constant:
            if position < len(operands) and operands[position].constant is None:
                return f"needs a constant as operand {position}"
        return None


@dataclass(frozen=True)
class Target:
    """The fields after `limits` are the top-level keys of the target's .toml files."""

    name: str
    limits: dict[str, Limits]
    runs_unlisted_ops: bool = False
    static_shapes: bool = False
    runs_one_subgraph: bool = False
    has_i64_arithmetic: bool = True
    has_entropy: bool = True
    orders_for_memory: bool = False
    rereads_variables: bool = False
    overwrites_operands: bool = False
    steps_per_turn: int = 1
    input_types: str | None = None  # The element types that it can allocate.
    # What `compile` says if the rule of that name fires.
    notices: dict[str, str] = field(default_factory=dict)
    arena: Costs | None = None

    @property
    def tuning(self) -> Rules:
        return builtin_rules(f"targets/{self.name}")

    def objection(self, op: TableOp, facts: Facts) -> str | None:
        """Why this target cannot run a `tfl` op, or None if it can."""
        if (limits := self.limits.get(op.name)) is None:
            return None if self.runs_unlisted_ops else f"{self.name} has no '{op.name}'"
        reason = limits.objection(op, facts)
        if self.static_shapes and not reason:
            # A new op that runs functions has no shapes until it takes those of the op that it replaces.
            results = (facts[x] for x in op.results if facts[x].shape is not None or not any(callees(op)))
            unknown = (x for x in results if x.dtype.is_numeric and not x.is_static)
            reason = next((f"needs a result of known shape, not {x}" for x in unknown), None)
            # Micro takes an empty result for a dynamic one, unless it is that of a reshape.
            if (
                op.operands
                and op.name != "tfl.reshape"
                and any(0 in (facts[x].shape or ()) for x in op.results)
            ):
                reason = "cannot give an empty result"
        return reason and f"on {self.name}, '{op.name}' {reason}"


def target_names() -> list[str]:
    folders = files("gradlower.patterns").joinpath("targets").iterdir()
    return sorted(folder.name for folder in folders if folder.joinpath(_DESCRIPTION).is_file())


@cache
def target_named(name: str) -> Target:
    if name not in target_names():
        raise InputError(f"unknown target '{name}'{suggest(name, target_names())}")
    description: dict[str, Any] = {}
    limits, notices = dict[str, Limits](), dict[str, str]()
    for file in files("gradlower.patterns").joinpath("targets", name).iterdir():
        if file.name.endswith(".toml"):
            description |= tomllib.loads(file.read_text("utf-8"))
            limits |= {op: Limits(**entry) for op, entry in by_name(description.pop("ops", {})).items()}
            notices |= by_name(description.pop("notices", {}), prefix="")
    if arena := description.get("arena"):
        tables = {key: by_name(table) for key, table in arena.items() if isinstance(table, dict)}
        description["arena"] = Costs(**arena | tables)
    return Target(name, limits, notices=notices, **description)


def by_name(table: dict[str, Any], prefix: str = "tfl.") -> dict[str, Any]:
    """A key may list several names."""
    return {prefix + name: entry for names, entry in table.items() for name in names.split()}
