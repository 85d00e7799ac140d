"""Ops on the real TFLite Micro, against TensorFlow: every sample, then ranks and types that it lacks."""

import micro
import numpy as np
import pytest
import tensorflow as tf
from oracle import exported, kernel_results
from runtimes import assert_close
from test_kernel_limits import (
    AT_A_RUN_TIME_INDEX,
    AT_RANK_8,
    WITH_I64_OPERANDS,
    WITH_NO_ELEMENTS,
    gradient_of,
)
from test_ops import REAL_OPS, SEEDS

import gradlower
from gradlower.dialects import row_named
from gradlower.samples import generators
from gradlower.samples.draw import Draw

# Micro has no bit operations and no complex numbers. It has its own generator, which test_micro.py tests.
REFUSED = "Bitcast BitwiseAnd BitwiseOr BitwiseXor Invert LeftShift RightShift Complex RFFT"
# The shape of these ops' results may depend on their inputs' values.
DYNAMIC = (
    "Where Unique Range DynamicStitch ParallelDynamicStitch "
    "SegmentSum SegmentMean SegmentProd SegmentMax SegmentMin "
    "DynamicPartition SparseFillEmptyRows SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN "
    "SparseSegmentSumGradV2 SparseSegmentMeanGradV2 SparseSegmentSqrtNGradV2"
)


@pytest.mark.parametrize("name", [name for name in REAL_OPS if "random" not in row_named(name).families])
def test_micro_matches_tensorflow(name):
    for seed in SEEDS[: len(SEEDS) // 2]:
        row, sample = row_named(name), generators()[name](Draw(seed))
        try:
            content = gradlower.compile(sample.program(row), target="micro")
        except gradlower.GradlowerError as error:
            assert name.removeprefix("tf.") in f"{REFUSED} {DYNAMIC}".split(), f"seed {seed}: {error}"
            assert "for micro" in str(error) or "on this target" in str(error)
        else:
            assert_close(micro.run(content, sample.inputs), kernel_results(row, sample), f"seed {seed}")


def check(function, *inputs):
    expected = [result.numpy() for result in tf.nest.flatten(function(*map(tf.constant, inputs)))]
    assert_close(micro.run(gradlower.compile(exported(function, *inputs), target="micro"), inputs), expected)


def numbers(shape, dtype="float32", bound=9, seed=0):
    return np.random.default_rng(seed).uniform(-bound, bound, shape).astype(dtype)


AT_HIGH_RANKS = {
    **AT_RANK_8,
    "floor": lambda x: (x // (x[..., :1] + 10), x % (x[:, :1] + 10), tf.minimum(x, x[:1])),
    "compare": lambda x: tf.reduce_any((x > x[:, :1]) & (x[..., :1] < 3), [1, -1]),
    "arg max": lambda x: tf.argmax(x[..., 0], 2, tf.int32),
    "cumsum": lambda x: tf.cumsum(x, 2, reverse=True),
    "gather": lambda x: tf.gather(x, [[2, 0]], axis=2),
    "gather nd": lambda x: tf.gather_nd(x, [[1, 0], [0, 1]]),
}
AT_ANY_RANK = [name for name in AT_HIGH_RANKS if name not in AT_RANK_8]


@pytest.mark.parametrize("name", AT_HIGH_RANKS)
def test_high_ranks(name):
    for rank in (5, 6, 8) if name in AT_ANY_RANK else (8,):
        check(AT_HIGH_RANKS[name], numbers([2, 2, 3, 1, 2, 2, 3, 2][:rank]))


@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize("name", WITH_I64_OPERANDS)
def test_i64_operands(name, dtype):
    """The integers are too large for a float to hold."""
    check(WITH_I64_OPERANDS[name], numbers([2, 3, 4], dtype, bound=2**28))


ON_INTEGERS = {
    "signs": lambda x, y: (-x, tf.abs(x), tf.sign(x), tf.where(x > y, x, y), tf.square(x % 99)),
    "division": lambda x, y: (x // (y // 2**20), x % (y // 2**20), tf.truncatemod(x, y)),
    "power": lambda x, y: ((x % 7 - 3) ** (y % 9), (x % 3 - 1) ** tf.abs(y), (x % 9) ** 3),
    "reductions": lambda x, y: (
        tf.reduce_sum(x),
        tf.reduce_min(x, 1),
        tf.reduce_prod(y % 5, 0),
        tf.argmin(x, 1),
    ),
    "matmul": lambda x, y: tf.matmul(x % 999, y % 999, transpose_a=True),
    "top k": lambda x, y: tuple(tf.math.top_k(x % 3, 4)),
    "segments": lambda x, y: tf.math.unsorted_segment_max(x, y[:, 0] % 3, 4),
    "one hot": lambda x, y: tf.one_hot(x % 5, 4),
}


@pytest.mark.parametrize("name", ON_INTEGERS)
def test_integer_arithmetic(name):
    check(ON_INTEGERS[name], numbers([3, 5], "int32", 2**26), numbers([3, 5], "int32", 2**29, seed=1))


@pytest.mark.parametrize("name", [name for name in AT_A_RUN_TIME_INDEX if name not in ("prefix", "window")])
def test_subscripts_computed_at_run_time(name):
    function = AT_A_RUN_TIME_INDEX[name]
    check(lambda x, t: (function(x, t), gradient_of(function)(x, t)), numbers([2, 3, 4]), np.array(-2, "i4"))


@pytest.mark.parametrize("name", WITH_NO_ELEMENTS)
def test_empty_tensors(name):
    check(WITH_NO_ELEMENTS[name], numbers([2, 3]))


def test_powers_and_angles_at_their_corners():
    x, y = np.meshgrid(np.float32([-2, -1, -0.0, 0, 0.5, 1, 3]), np.float32([-0.0, 0, 0.5, 1, 2, 3]))
    check(lambda x, y: (x**y, 0.999**y, (y + 1) ** -2, tf.atan2(x, y), tf.atan2(y, x), tf.sign(x)), x, y)


def test_long_lists_and_ranges():
    check(lambda x: (tf.concat([x + n for n in range(123)], 0), tf.range(3, 15000, 3) + x[0]), np.int32([7]))


@pytest.mark.parametrize(
    ("function", "bad"),
    [
        (lambda x: tf.debugging.check_numerics(x, "loss"), np.float32([1, np.nan])),
        (lambda y: tf.nn.sparse_softmax_cross_entropy_with_logits(y, tf.eye(2)), np.int64([0, 2])),
        (lambda ids: tf.gather(tf.eye(2), ids), np.int32([-1])),
    ],
)
def test_a_bad_value_stops_the_run(function, bad):
    content = gradlower.compile(exported(function, bad), target="micro")
    micro.run(content, [np.ones_like(bad)])
    with pytest.raises(RuntimeError):
        micro.run(content, [bad])


@pytest.mark.parametrize("sign", [1, -1])
def test_a_branch_may_give_constants(sign):
    def choose(x):
        return tf.cond(x[0] > 0, lambda: (tf.constant([1, 2]), tf.ones(2)), lambda: (tf.cast(x, tf.int32), x))

    check(choose, np.float32([3, 4]) * sign)
