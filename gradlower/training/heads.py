"""The output that the loss is on, and the logits behind it."""

from __future__ import annotations

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from gradlower.autodiff.activity import is_float
from gradlower.autodiff.draft import Draft
from gradlower.backends.tflite.schema.quantization import Quantization
from gradlower.dialects.functions import output_names, returned
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import TableOp
from gradlower.errors import InputError, LoweringError, note, suggest

_LAYOUT_OPS = ("tf.Reshape", "tf.Squeeze", "tf.ExpandDims", "tf.Transpose", "tf.Identity")


def head_of(entry: FuncOp, wanted: str | None) -> int:
    """The position of the output that `--head` names, or else of the only one that can have a gradient."""
    names = output_names(entry)
    reals = [
        name for name, x in zip(names, returned(entry), strict=True) if is_float(x) or Quantization.of(x)
    ]
    if wanted in reals or (wanted is None and len(reals) == 1):
        return names.index(wanted or reals[0])
    if not reals:
        fault = "no output has a gradient, as none holds real numbers; export the model with its scores"
    elif wanted is None:
        fault = f"the model has several outputs ({', '.join(reals)}); choose the loss's with --head"
    else:
        fault = f"--head takes {' or '.join(reals)}, not '{wanted}'{suggest(str(wanted), reals)}"
    raise InputError(at_op(entry, fault))


def logits_of(draft: Draft, output: SSAValue) -> SSAValue:
    """What went into a final softmax or sigmoid, in the output's layout. Without one, the output itself."""
    moves, value = list[TableOp](), output
    while isinstance(op := value.owner, TableOp) and op.name in _LAYOUT_OPS:
        moves.append(op)
        value = op.operands[0]
    if (logits := _before_activation(value)) is None:
        return output
    in_sigmoid = isinstance(op, TableOp) and op.name == "tf.Sigmoid"
    is_moved = any(op.name == "tf.Transpose" and _moves_last_axis(draft, op) for op in moves)
    if not in_sigmoid and (is_moved or draft.facts[value].dims[-1:] != draft.facts[output].dims[-1:]):
        message = "the classes of the final softmax are not along the output's last axis"
        advice = note("export the model with its classes last, or use a loss of `output`, such as mse")
        raise LoweringError(at_op(moves[-1], message, [advice]))
    for move in reversed(moves):
        (logits,) = draft.emit(move.name, [logits, *move.operands[1:]], move.result_types, **move.attrs)
    return logits


def _before_activation(value: SSAValue) -> SSAValue | None:
    if not isinstance(op := value.owner, TableOp):
        return None
    if op.name in ("tf.Softmax", "tf.Sigmoid"):
        return op.operands[0]
    if op.name == "tf.Div":  # A softmax that the converter left in parts: exp(z) / sum(exp(z)).
        powers, total = (x.owner for x in op.operands)
        while isinstance(total, TableOp) and total.name in _LAYOUT_OPS:
            total = total.operands[0].owner
        is_sum = isinstance(total, TableOp) and total.name == "tf.Sum" and total.operands[0] is op.operands[0]
        if is_sum and isinstance(powers, TableOp) and powers.name == "tf.Exp":
            return powers.operands[0]
    return None


def _moves_last_axis(draft: Draft, transpose: TableOp) -> bool:
    order = draft.facts[transpose.operands[1]].ints
    return order[-1] % len(order) != len(order) - 1
