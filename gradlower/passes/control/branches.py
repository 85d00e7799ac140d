"""Branches: a known condition picks one, and any other leaves a `tf.If` on plain tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from gradlower.dialects import row_named
from gradlower.passes.control.emitter import Emitter, captures, has_effects
from gradlower.passes.control.layout import common_layout, pack, slot_tensors, unpack
from gradlower.passes.control.lists import flatten
from gradlower.passes.control.optionals import is_optional, kept_apart
from gradlower.passes.control.values import Leaf, Value, numbered, under

Branch: TypeAlias = Callable[[], Sequence[Value]]


def branch(emitter: Emitter, condition: Leaf, then: Branch, otherwise: Branch) -> Sequence[Value]:
    if (truth := emitter.truth(condition)) is not None:
        return then() if truth else otherwise()
    scopes, sides = (emitter.new_scope(), emitter.new_scope()), []
    for scope, run, truth in zip(scopes, (then, otherwise), (True, False), strict=True):
        scope.assumed[condition] = truth
        with emitter.inside(scope):
            sides.append([flatten(emitter, value) for value in run()])
    pairs = [
        kept_apart(condition, first, second) if is_optional(first) and first != second else (first, second)
        for first, second in zip(*sides, strict=True)
    ]
    trees = [numbered([pair[side] for pair in pairs]) for side in (0, 1)]
    layout, parts = common_layout(emitter, trees), []
    for scope, tree in zip(scopes, trees, strict=True):
        with emitter.inside(scope):
            parts.append((scope, pack(emitter, layout, tree)))
    captured = captures(*parts)
    attributes = {
        "is_stateless": not has_effects(*scopes),
        "then_branch": emitter.outline(*parts[0], captured, "then"),
        "else_branch": emitter.outline(*parts[1], captured, "else"),
    }
    like = list(slot_tensors(layout).values())
    results = emitter.emit(row_named("tf.If"), [emitter.tensor(condition), *captured], attributes, like)
    leaves = unpack(layout, results)
    return [Value(under(index, leaves)) for index in range(len(pairs))]
