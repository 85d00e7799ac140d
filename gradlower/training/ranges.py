"""The ranges of quantised activations. `train` widens them, so `freeze` needs no data to quantise again."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation

from gradlower.backends.tflite.passes.dequantizing import is_quantised
from gradlower.backends.tflite.schema.quantization import Quantization
from gradlower.dialects.operation import TableOp

# The variable: a lowest and a highest value for each of the model's last rescaling ops.
RANGES = "quantization/ranges"
_RESCALING = {
    f"tfl.{name}"
    for names in (
        "fully_connected batch_matmul conv_2d depthwise_conv_2d transpose_conv",
        "add sub mul prelu",
    )
    for name in names.split()
} | {"tfl.mean", "tfl.sum", "tfl.squared_difference", "tfl.leaky_relu", "tfl.hard_swish", "tfl.relu"}


def rescaling_ops(ops: Sequence[Operation]) -> dict[TableOp, Quantization]:
    """The quantised ops whose result may have any range, with its present one."""
    candidates = (op for op in ops if isinstance(op, TableOp) and op.name in _RESCALING and is_quantised(op))
    return {op: how for op in candidates if (how := Quantization.of(op.results[0])) and how.scale.size == 1}
