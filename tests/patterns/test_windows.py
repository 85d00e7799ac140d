"""What single-op samples do not reach: whole layers with their gradients, and the converter's builtins."""

import numpy as np
import pytest
import tensorflow as tf
from oracle import exported, kernel_results
from runtimes import assert_close, interpreters, invoke

import gradlower
from gradlower.dialects import row_named
from gradlower.samples.draw import Draw, Sample, ShapeOf


def with_gradients(layer):
    def step(x, filter):
        y = layer(x, filter)
        return y, *tf.gradients(y, [x, filter], y)

    return step


def assert_on_litert(content, inputs, expected, context=""):
    for interpreter in interpreters(content, num_threads=2):
        assert_close(invoke(interpreter, inputs), expected, context)


@pytest.mark.parametrize("seed", range(8))
def test_convolutions_that_suit_half_patches(seed):
    """Strides of 1 and more inputs than outputs, with padding that may be wider than the filter."""
    draw = Draw(seed)
    x, filter = draw.floats([2, 12, 7, 6]), draw.floats([*draw.sizes(2, 2, 3), 6, 2])
    how = {
        "strides": [1] * 4,
        "dilations": [1, *draw.sizes(2, 1, 2), 1],
        "padding": draw.pick("SAME", "VALID"),
    }
    if seed % 2:
        how |= {"padding": "EXPLICIT", "explicit_paddings": [0, 0, *draw.sizes(4, 0, 4), 0, 0]}
    (y,) = kernel_results(row_named("tf.Conv2D"), Sample(x, filter, **how))
    for name, operands in {
        "tf.Conv2D": (x, filter),
        "tf.Conv2DBackpropInput": (ShapeOf(x.shape), filter, y),
        "tf.Conv2DBackpropFilter": (x, list(filter.shape), y),
    }.items():
        row, sample = row_named(name), Sample(*operands, **how)
        assert_on_litert(
            gradlower.compile(sample.program(row)), sample.inputs, kernel_results(row, sample), name
        )


@pytest.mark.parametrize("batch", [2, None])
@pytest.mark.parametrize(("channels", "taps", "stride"), [(8, 3, 1), (8, 3, 2), (1, 5, 1), (8, 1, 1)])
def test_xnnpack_runs_a_whole_trainable_convolution(batch, channels, taps, stride):
    step = with_gradients(lambda x, filter: tf.nn.conv2d(x, filter, stride, "SAME"))
    draw = Draw(0)
    inputs = [draw.floats([2, 9, 8, channels]), draw.floats([taps, taps, channels, 4])]
    content = gradlower.compile(exported(step, tf.TensorSpec([batch, 9, 8, channels]), inputs[1]))
    assert_on_litert(content, inputs, tf.function(step, autograph=False)(*inputs))
    interpreter = interpreters(content)[0]
    interpreter.allocate_tensors()
    partitions = [op for op in interpreter._get_ops_details() if op["op_name"] == "DELEGATE"]
    assert len(partitions) == (1 if batch else 2)  # LiteRT itself pads an unknown batch into blocks.
    given = {index for partition in partitions for index in partition["outputs"]}
    assert given >= {detail["index"] for detail in interpreter.get_output_details()}


def test_the_converters_builtins_keep_their_meaning(tmp_path):
    draw = Draw(0)
    x, volume, bias = draw.floats([2, 7, 8, 4]), draw.floats([2, 3, 4, 5, 2]), draw.floats([4])
    flat, deep = draw.floats([3, 2, 4, 4]), draw.floats([2, 3, 2, 2, 4])
    depthwise = draw.floats([2, 3, 4, 2])
    nn, ops = tf.nn, tf.raw_ops

    def layers(x, volume):
        convolved = nn.conv3d(volume, deep, [1, 1, 2, 1, 1], "SAME")
        return [
            nn.relu(nn.conv2d(x, flat, [2, 1], "SAME") + bias),
            nn.conv2d(x, flat[:, :, :2], 1, "VALID", dilations=[1, 2]),
            nn.depthwise_conv2d(x, depthwise, [1, 2, 2, 1], "SAME") + np.tile(bias, 2),
            nn.conv2d_transpose(x, flat, [2, 13, 8, 4], [2, 1], "SAME") + bias,
            convolved + bias,
            nn.conv3d_transpose(convolved, deep, volume.shape, [1, 1, 2, 1, 1], "SAME"),
            nn.max_pool2d(x, [2, 3], [1, 2], "SAME"),
            nn.avg_pool2d(x, [3, 2], [2, 1], "SAME"),
            ops.ResizeBilinear(images=x, size=[5, 11], align_corners=True),
            ops.ResizeNearestNeighbor(images=x, size=[9, 3], half_pixel_centers=True),
            nn.local_response_normalization(x, 1, 1.5, 0.3, 0.6),
        ]

    function = tf.function(layers, autograph=False).get_concrete_function(*map(tf.constant, (x, volume)))
    source = tmp_path / "layers.tflite"
    source.write_bytes(tf.lite.TFLiteConverter.from_concrete_functions([function]).convert())
    expected = invoke(interpreters(source.read_bytes())[1], [x, volume])
    assert_close(gradlower.run(source, [x, volume]).values(), expected)
    assert_on_litert(gradlower.compile(source), [x, volume], expected)


def test_a_filter_may_change_in_a_loop():
    """An image of unknown size takes CONV_2D, which on two threads misses changes to a loop variable."""

    def doubling(x, filter, steps):
        def body(step, filter, total):
            y = tf.nn.conv2d(x, tf.transpose(filter, [1, 2, 3, 0]), 1, "SAME")
            return step + 1, filter * 2, total + tf.reduce_sum(y, [0, 1, 2])

        return tf.while_loop(lambda step, *_: step < steps, body, (0, filter, tf.zeros([4])))[2]

    inputs = [Draw(0).floats([1, 6, 6, 3]), Draw(1).floats([4, 3, 3, 3]), np.array(3, np.int32)]
    content = gradlower.compile(exported(doubling, tf.TensorSpec([1, None, None, 3]), *inputs[1:]))
    assert_on_litert(content, inputs, [doubling(*inputs)])


def test_batch_norm_keeps_f32_statistics_of_f16_images():
    draw = Draw(0)
    x, vector = draw.floats([2, 3, 3, 4]).astype(np.float16), draw.floats([4], 0.5, 2)
    for name, operands in {
        "tf.FusedBatchNormV2": (x, vector, vector, vector, vector),
        "tf.FusedBatchNormGradV2": (x[::-1], x, vector, vector, vector),
    }.items():
        row, sample = row_named(name), Sample(*operands, is_training=True)
        assert_close(gradlower.run(sample.program(row), sample.inputs).values(), kernel_results(row, sample))


IMAGE = "tensor<1x4x4x4xf32>"
UNIT_STRIDES = 'padding = "VALID", strides = [1, 1, 1, 1]'


@pytest.mark.parametrize(
    ("name", "types", "attributes", "message"),
    [
        (
            "MaxPool",
            [IMAGE],
            f"ksize = [1, 1, 1, 2], {UNIT_STRIDES}",
            r"'ksize' is \[1, 1, 1, 2\], but only 1",
        ),
        ("MaxPool", [IMAGE], f"ksize = [1, 0, 1, 1], {UNIT_STRIDES}", "'ksize' must be 4 positive numbers"),
        (
            "MaxPool",
            [IMAGE],
            f"ksize = [1, 9, 1, 1], {UNIT_STRIDES}",
            "a window of 9 does not fit in a size of 4",
        ),
        (
            "MaxPoolGradGrad",
            [IMAGE] * 3,
            f"ksize = [1, 5, 1, 1], {UNIT_STRIDES}",
            "fits nowhere in the image",
        ),
        (
            "AvgPool",
            ["tensor<4x4xf32>"],
            f"ksize = [1, 1, 1, 1], {UNIT_STRIDES}",
            "'x' must have rank 4, not 2",
        ),
        (
            "MaxPoolGrad",
            ["tensor<1x?x?x4xf32>"] * 3,
            f"ksize = [1, 2, 2, 1], {UNIT_STRIDES}",
            "only the batch size may be unknown",
        ),
        ("MaxPoolGrad", [IMAGE] * 3, f"ksize = [1, 2, 2, 1], {UNIT_STRIDES}", "must be equal"),
        (
            "Conv2D",
            [IMAGE, "tensor<1x1x3x2xf32>"],
            UNIT_STRIDES,
            "does not divide 4 channels into equal groups",
        ),
        (
            "Conv2D",
            [IMAGE, "tensor<1x1x4x2xf32>"],
            'explicit_paddings = [1, 0, 0, 0, 0, 0, 0, 0], padding = "EXPLICIT", strides = [1, 1, 1, 1]',
            "must not pad the batch or the channels",
        ),
        (
            "Conv2D",
            [IMAGE, "tensor<1x1x4x2xf32>"],
            'padding = "EXPLICIT", strides = [1, 1, 1, 1]',
            "'explicit_paddings' must be 8 numbers",
        ),
        (
            "ResizeBilinearGrad",
            [IMAGE] * 2,
            "align_corners = true, half_pixel_centers = true",
            "cannot have both",
        ),
        ("LRN", [IMAGE], "depth_radius = -1", "'depth_radius' must be 0 or more"),
    ],
)
def test_what_cannot_be_lowered_is_named(name, types, attributes, message):
    names = [f"%x{i}" for i in range(len(types))]
    arguments = ", ".join(map(": ".join, zip(names, types, strict=True)))
    program = f"""func.func @f({arguments}) -> tensor<*xf32> {{
      %0 = "tf.{name}"({", ".join(names)}) <{{{attributes}}}> : ({", ".join(types)}) -> tensor<*xf32>
      return %0 : tensor<*xf32>
    }}"""
    with pytest.raises(gradlower.GradlowerError, match=message):
        gradlower.compile(program)
