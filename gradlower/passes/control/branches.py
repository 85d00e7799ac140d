"""Branches: a known condition picks one, and any other leaves a `tf.If` on plain tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from xdsl.ir import SSAValue

from gradlower.analysis.layouts import layout_of, stored_tensors
from gradlower.dialects.sizes import IllTyped
from gradlower.passes.control.blocks import Blocks

# Builds a branch in the block at hand, and gives its results.
Branch: TypeAlias = Callable[[], Sequence[SSAValue]]


def lower_if(blocks: Blocks, condition: SSAValue, then: Branch, otherwise: Branch) -> Sequence[SSAValue]:
    if (truth := blocks.facts[condition].number) is not None:
        return then() if truth else otherwise()
    scopes, bundles, layouts = (blocks.new_scope(), blocks.new_scope()), [], []
    for scope, branch in zip(scopes, (then, otherwise), strict=True):
        with blocks.inside(scope):
            bundles.append(blocks.bundled(branch()))
            layouts.append(layout_of(bundles[-1], blocks.facts))
    layout, captures = blocks.joined(*layouts), dict[SSAValue, None]()
    for scope, bundle in zip(scopes, bundles, strict=True):
        with blocks.inside(scope):
            results = blocks.stored(bundle, layout)
        captures |= dict.fromkeys(blocks.close(scope, results))
    captured = list(captures)
    results = blocks.control_op(
        "tf.If",
        [condition, *captured],
        list(stored_tensors(layout).values()),
        scopes,
        then_branch=blocks.outline(scopes[0], captured, "then"),
        else_branch=blocks.outline(scopes[1], captured, "else"),
    )
    return blocks.loaded(layout, results)


def lower_case(blocks: Blocks, index: SSAValue, branches: Sequence[Branch]) -> Sequence[SSAValue]:
    """A chain of Ifs. The last branch also takes any index that is out of range."""
    if not branches:
        raise IllTyped("has no branches")
    chain = branches[-1]
    for at in reversed(range(len(branches) - 1)):
        chain = partial(lower_if, blocks, blocks.op("tf.Equal", index, at), branches[at], chain)
    return chain()
