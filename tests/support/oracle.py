"""TensorFlow's own answer for a sample."""

import inspect
import re

import numpy as np
import tensorflow as tf

from gradlower.dialects.dtypes import DType
from gradlower.samples.draw import ShapeOf

PYTHON_NAMES = {"squeeze_dims": "axis"}
# These have no kernel of their own.
TAKE_A_TENSOR_FOR_ITS_SHAPE = {
    "Conv2DBackpropInputV2": ("input", "input_sizes"),
    "Conv2DBackpropFilterV2": ("filter", "filter_sizes"),
}


def needs_xla(name, arguments):
    """The CPU kernels lack dilations and groups.

    Those of the 3-D pools shift SAME windows that leave gaps, unlike their own gradients and XLA.
    """
    if name in ("MaxPool3D", "AvgPool3D"):
        return arguments["padding"] == "SAME" and any(np.less(arguments["ksize"], arguments["strides"]))
    if name == "SegmentSumV2" or max(arguments.get("dilations", [1])) > 1:
        return True
    if not name.startswith("Conv"):
        return False
    x, filter = (arguments.get(f"{key}_sizes", np.shape(arguments.get(key))) for key in ("input", "filter"))
    return x[-1] != filter[-2]


def tile_grad(input, multiples):
    """TensorFlow no longer runs this op, so Tile's own gradient stands in."""
    x = tf.zeros(tf.shape(input) // multiples, input.dtype)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.tile(x, multiples)
    return tape.gradient(y, x, input)


def run_kernel(name, arguments):
    kernel = tile_grad if name == "TileGrad" else getattr(tf.raw_ops, name)
    if needs_xla(name, arguments):
        # Shapes stay out of the graph, as Conv3D's shape function mixes up two of its dilations.
        data = {key: x for key, x in arguments.items() if tf.is_tensor(x) and x.dtype.is_floating}
        compiled = tf.function(
            lambda given: kernel(**arguments | given),
            input_signature=[{key: tf.TensorSpec(None, x.dtype) for key, x in data.items()}],
            jit_compile=True,
            autograph=False,
        )
        return compiled(data)
    results = kernel(**arguments)
    if re.fullmatch("FusedBatchNorm(V.)?", name) and not arguments["is_training"]:
        # The kernel leaves two results unwritten. XLA repeats the mean and the variance there.
        return [*results[:3], *results[1:3], *results[5:]]
    return results


def run_with_channels_last(name, arguments):
    """For an op in NCHW or NCDHW, which most CPU kernels refuse."""
    rank = len(arguments["data_format"])
    order = [0, *range(2, rank), 1]

    def moved(key, value):
        if key == "data_format":
            return "".join(value[axis] for axis in order)
        if key in ("ksize", "strides", "dilations", "input_sizes", "orig_input_shape", "explicit_paddings"):
            return np.reshape(value, (rank, -1))[order].ravel().tolist()
        return tf.transpose(value, order) if key != "filter" and np.ndim(value) == rank else value

    results = run_kernel(name, {key: moved(key, value) for key, value in arguments.items()})
    return [
        tf.transpose(result, np.argsort(order)) if result.ndim == rank and "Filter" not in name else result
        for result in tf.nest.flatten(results)
    ]


def kernel_results(row, sample):
    return [np.asarray(result.numpy()) for result in kernel_tensors(row, sample)[1]]


def kernel_tensors(row, sample, watch=lambda tensor: None):
    """The tensors for the sample's arrays, each shown to `watch` first, and the kernel's results."""
    inputs = {id(x): tf.constant(x) for x in sample.operands if isinstance(x, np.ndarray)}
    for tensor in inputs.values():
        watch(tensor)
    operands = [inputs.get(id(x), x) for x in sample.operands]
    return list(filter(tf.is_tensor, operands)), call_kernel(row, operands, sample.attributes)


def call_kernel(row, operands, attributes):
    """Operands that are not tensors are typed as in a rule."""
    name = row.name.removeprefix("tf.")
    kernel = getattr(tf.raw_ops, name)
    pairs = list(zip(operands, row.operand_specs(len(operands)), strict=True))
    data_type = next((x.dtype for x, slot in pairs if slot.element == "T" and tf.is_tensor(x)), tf.float32)
    groups = {slot: [] for slot in row.operands}
    for operand, slot in pairs:
        if not tf.is_tensor(operand):
            dtype = {"T": data_type.as_numpy_dtype, "f32": np.float32}.get(slot.element, np.int32)
            is_shape = isinstance(operand, ShapeOf)
            operand = tf.constant(np.int32(operand.shape) if is_shape else np.array(operand, dtype))
        groups[slot].append(operand)
    operands = [group if slot.repeats else group[0] for slot, group in groups.items()]
    arguments = dict(zip(inspect.signature(kernel).parameters, operands, strict=False))
    for key, value in attributes.items():
        arguments[PYTHON_NAMES.get(key, key)] = (
            tf.as_dtype(value.numpy) if isinstance(value, DType) else value
        )
    if name == "BatchMatMulV3":
        arguments["Tout"] = data_type
    if name in TAKE_A_TENSOR_FOR_ITS_SHAPE:
        tensor, sizes = TAKE_A_TENSOR_FOR_ITS_SHAPE[name]
        name, arguments[sizes] = name.removesuffix("V2"), tf.shape(arguments.pop(tensor))
    is_transposed = arguments.get("data_format", "").startswith("NC") and re.search(
        "Conv|Pool|BatchNorm", name
    )
    results = (run_with_channels_last if is_transposed else run_kernel)(name, arguments)
    return tf.nest.flatten(results)


def exported(function, *arrays, show_debug_info=False):
    """The MLIR that TensorFlow prints for a Python function."""
    specs = [x if isinstance(x, tf.TensorSpec) else tf.TensorSpec(x.shape, x.dtype) for x in arrays]
    concrete = tf.function(function, autograph=False).get_concrete_function(*specs)
    return tf.mlir.experimental.convert_function(concrete, show_debug_info=show_debug_info)


def flex_file(saved_model):
    """What TensorFlow's converter makes of a SavedModel folder."""
    converter = tf.lite.TFLiteConverter.from_saved_model(str(saved_model))
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
    return converter.convert()
