"""Lowers control flow: afterwards there are no lists or optionals, and only `tf.If` and `tf.While`.

Each function is copied into its user op by op (inliner.py), through the shared driver, which folds what is
known and applies patterns/control/ to the lists and optionals. A branch or a loop that remains is built in a
block of its own (blocks.py) and outlined again, with plain tensors for the layout of its results.
"""

from __future__ import annotations

from xdsl.dialects.func import FuncOp, ReturnOp

from gradlower.dialects.functions import callees, functions_of, output_names
from gradlower.dialects.locations import at_op
from gradlower.errors import LoweringError
from gradlower.passes.compilation import Compilation
from gradlower.passes.control.blocks import Blocks
from gradlower.passes.control.inliner import Inliner, is_aggregate, needs_lowering
from gradlower.passes.control.pruning import prune


def lower_control_flow(compilation: Compilation) -> None:
    """Unrolls short loops, and turns lists and optionals into tensors. Expects calls to be inlined."""
    module, entries, functions = compilation.module, compilation.entries, functions_of(compilation.module)
    initializers = (
        name for x in entries for op in x.body.ops if not needs_lowering(op) for name in callees(op)
    )
    for root in dict.fromkeys([*entries, *(functions[name] for name in initializers)]):
        if any(map(needs_lowering, root.body.ops)):
            blocks = Blocks(module, root, compilation.settings, compilation.target.keeps_loops)
            _rebuild(root, Inliner(blocks, functions))
            prune(compilation, root, blocks.facts)
    compilation.drop_unreachable_functions()


def _rebuild(function: FuncOp, inliner: Inliner) -> None:
    *ops, returning = old = list(function.body.ops)
    for op in old:
        op.detach()
    values = inliner.inline_ops(ops, {argument: argument for argument in function.args})
    results = [values[operand] for operand in returning.operands]
    for op in old:
        op.drop_all_references()
    for name, result in zip(output_names(function), results, strict=True):
        if is_aggregate(result):
            message = f"the output '{name}' is a list or an optional; return a tensor (TensorArray.stack)"
            raise LoweringError(at_op(function, message))
    function.body.block.add_op(ReturnOp(*results))
