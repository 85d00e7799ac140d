"""Resolves control flow: afterwards there are no lists or optionals, and only `tf.If` and `tf.While`."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp

from gradlower.dialects.functions import callees, functions_of, output_names
from gradlower.dialects.locations import at_op
from gradlower.errors import LoweringError
from gradlower.passes.control.emitter import Emitter
from gradlower.passes.control.pruning import prune
from gradlower.passes.control.tracer import Tracer, needs_tracing
from gradlower.passes.control.values import Value
from gradlower.rules.facts import Facts
from gradlower.targets import Target


def resolve_control_flow(module: ModuleOp, entries: Sequence[FuncOp], target: Target) -> dict[FuncOp, Facts]:
    """Calls must be inlined. Gives what was inferred, since no type can say which unknown sizes are equal."""
    functions, inferred = functions_of(module), dict[FuncOp, Facts]()
    initializers = (
        name for x in entries for op in x.body.ops if not needs_tracing(op) for name in callees(op)
    )
    for root in dict.fromkeys([*entries, *(functions[name] for name in initializers)]):
        if any(map(needs_tracing, root.body.ops)):
            facts = Facts()
            _retrace(root, functions, facts, target)
            prune(root, functions, facts)
            inferred |= {x: _at_boundaries(x, facts) for x in _add_outlined(module, root, functions)}
    return inferred


def _retrace(function: FuncOp, functions: dict[str, FuncOp], facts: Facts, target: Target) -> None:
    source, block = function.body.clone().block, function.body.block
    for copy, original in zip(source.ops, list(block.ops), strict=True):
        copy.location = original.location
        original.detach()
        original.drop_all_references()
    emitter = Emitter(facts, function, functions)
    tracer = Tracer(emitter, target)
    results = tracer.run(source, [Value.of(argument) for argument in function.args])
    if tracer.faults:
        raise tracer.faults[0]
    for name, result in zip(output_names(function), results, strict=True):
        if () not in result.leaves:
            message = f"the output '{name}' is a list or an optional; return a tensor (TensorArray.stack)"
            raise LoweringError(at_op(function, message))
    block.add_op(ReturnOp(*(emitter.tensor(result.leaf) for result in results)))


def _add_outlined(module: ModuleOp, root: FuncOp, functions: dict[str, FuncOp]) -> list[FuncOp]:
    """Of all the functions that tracing made, those that are still in use."""
    added = [root]
    for function in added:
        for callee in (functions[name] for op in function.body.ops for name in callees(op)):
            if callee.parent is None:
                module.body.block.add_op(callee)
                added.append(callee)
    return added


def _at_boundaries(function: FuncOp, facts: Facts) -> Facts:
    """The rest can be inferred again, after other passes have changed it."""
    kept = Facts()
    for value in (*function.args, *(x for op in function.body.ops if needs_tracing(op) for x in op.results)):
        kept[value] = facts[value]
    return kept
