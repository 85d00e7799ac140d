"""The passes that the target `c` adds."""

from __future__ import annotations

from dataclasses import replace

from gradlower.dialects.functions import input_names
from gradlower.dialects.locations import at_op
from gradlower.dialects.state import assignment, new_function
from gradlower.dialects.tensor import Tensor
from gradlower.errors import LoweringError
from gradlower.interpreter import Interpreter
from gradlower.passes.compilation import Compilation
from gradlower.passes.raising import target_ops
from gradlower.passes.rewriting import lowering_stage, rewrite_all
from gradlower.passes.state.initializers import initializers_of
from gradlower.rules.library import Rules

_ONLY_ASSIGNS = ("tf.Const", "tf.VarHandleOp", "tf.AssignVariableOp", "func.return")


def dequantize(compilation: Compilation) -> None:
    """Computes the quantised ops of a .tflite source in float."""
    values = (x for op in target_ops(compilation.module) for x in (*op.operands, *op.results))
    if any("quant" in Tensor.of_type(value.type).dtype.name for value in values):
        from gradlower.backends.tflite.passes import dequantizing  # Such a source has loaded that back end.

        dequantizing.dequantize(compilation.module)
        compilation.notices["quantised ops are computed in float, and their weights are stored as f32"] = None


def check_inputs(compilation: Compilation) -> None:
    """Fails on an input that is no array of fixed size."""
    for entry in compilation.entries:
        for name, argument in zip(input_names(entry), entry.args, strict=True):
            tensor, subject = Tensor.of_type(argument.type), f"the input '{name}' is {argument.type}"
            if not tensor.is_static:
                advice = "fix the leading size with --batch-size, and any other when you export the model"
                raise LoweringError(at_op(entry, f"{subject}, and c takes static shapes only; {advice}"))
            if not tensor.dtype.is_numeric:
                raise LoweringError(
                    at_op(entry, f"{subject}, and c takes only numbers; export the model without it")
                )


def compute_initial_values(compilation: Compilation) -> None:
    """Runs the initializers that compute, as `init` has no scratch and can only copy constants."""
    module = compilation.module
    initializers = initializers_of(module, compilation.entries)
    if len(initializers) < 2 and all(op.name in _ONLY_ASSIGNS for x in initializers for op in x.body.ops):
        return
    interpreter = Interpreter(module, compilation.options.rules)
    for initializer in initializers:
        interpreter.call(initializer.sym_name.data, [])
    ops = [op for name, x in interpreter.variables.items() for op in assignment(name, Tensor.of(x))]
    for initializer in initializers:
        module.body.block.erase_op(initializer)
        module.body.block.add_op(new_function(initializer.sym_name.data, ops))
        ops = []
    compilation.drop_unreachable_functions()


def convert_to_nests(compilation: Compilation) -> None:
    """Turns legal `tf` ops into structured ones."""
    stage = lowering_stage(compilation)
    rewrite_all(compilation, replace(stage, rules=stage.rules + stage.conversions, conversions=Rules()))
