"""TensorFlow's own answer for a sample."""

import inspect

import numpy as np
import tensorflow as tf

from gradlower.dialects.dtypes import DType
from gradlower.samples.draw import ShapeOf

PYTHON_NAMES = {"squeeze_dims": "axis"}


def kernel_results(row, sample):
    name = row.name.removeprefix("tf.")
    kernel = getattr(tf.raw_ops, name)
    slots = row.slots(len(sample.operands))
    data = next(
        (
            x
            for x, slot in zip(sample.operands, slots, strict=True)
            if slot.element == "T" and isinstance(x, np.ndarray)
        ),
        np.float32(0),
    )
    groups = {slot: [] for slot in row.operands}
    for operand, slot in zip(sample.operands, slots, strict=True):
        if not isinstance(operand, np.ndarray):
            plain = operand.shape if isinstance(operand, ShapeOf) else operand
            operand = np.array(plain, {"T": data.dtype, "f32": np.float32}.get(slot.element, np.int32))
        groups[slot].append(tf.constant(operand))
    operands = [group if slot.repeats else group[0] for slot, group in groups.items()]
    arguments = dict(zip(inspect.signature(kernel).parameters, operands, strict=False))
    for key, value in sample.attributes.items():
        arguments[PYTHON_NAMES.get(key, key)] = (
            tf.as_dtype(value.numpy) if isinstance(value, DType) else value
        )
    if name == "BatchMatMulV3":
        arguments["Tout"] = data.dtype
    results = kernel(**arguments)
    return [np.asarray(result.numpy()) for result in tf.nest.flatten(results)]


def exported(function, *arrays, show_debug_info=False):
    """The MLIR that TensorFlow prints for a Python function."""
    specs = [x if isinstance(x, tf.TensorSpec) else tf.TensorSpec(x.shape, x.dtype) for x in arrays]
    concrete = tf.function(function, autograph=False).get_concrete_function(*specs)
    return tf.mlir.experimental.convert_function(concrete, show_debug_info=show_debug_info)
