"""Element types, special values, and shapes that are large enough for tiles and blocks."""

from functools import partial

import c_builds
import numpy as np
import pytest
import tensorflow as tf
from c_builds import assert_like_tensorflow
from oracle import exported

EDGES = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -6.0, 95.0, -95.0, 1e30, -1e-30, np.inf, -np.inf, np.nan]


def numbers(shape, dtype="float32", bound=2, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(-bound, bound, shape).astype(dtype)


def with_gradients(function):
    def step(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            y = function(*inputs)
        return y, *tape.gradient(
            y, inputs, tf.reshape(tf.sin(tf.range(tf.size(y, tf.int32), dtype=y.dtype)), y.shape)
        )

    return step


def test_infinities_and_nan():
    unary = (
        # At an infinity, TensorFlow's f64 kernels for these two give NaN, and its f32 ones the limit.
        *(
            lambda x, f=f: f(x if x.dtype == tf.float32 else tf.where(abs(x) > 99, 0 * x, x))
            for f in (tf.math.erf, tf.math.erfc)
        ),
        *(
            tf.exp,
            tf.math.log,
            tf.tanh,
            tf.sigmoid,
            tf.sqrt,
            tf.math.rsqrt,
            tf.sign,
        ),
        *(
            tf.nn.relu,
            tf.nn.relu6,
            tf.nn.elu,
            tf.nn.softplus,
            tf.round,
            tf.floor,
            tf.math.log1p,
            tf.math.expm1,
        ),
        *(tf.math.is_finite, tf.math.is_inf, tf.math.is_nan, lambda x: x**2),
    )
    binary = (
        *(tf.maximum, tf.minimum, tf.pow, tf.atan2, tf.math.divide_no_nan, tf.math.xlogy, tf.math.floormod),
        *(lambda y, dy: tf.raw_ops.SqrtGrad(y=y, dy=dy), lambda x, y: tf.reduce_max(tf.stack([x, y]), 0)),
    )
    assert_like_tensorflow(
        {
            dtype: (
                lambda x, y: [f(x[0]) for f in unary] + [f(x, y) for f in binary],
                *np.meshgrid(edges, edges),
            )
            for dtype in ("float32", "float64")
            for edges in [np.array(EDGES, dtype)]
        },
        each=True,
    )


def test_positions_of_extremes():
    def positions(x):
        return tf.argmax(x, 1), tf.argmin(x, 1)

    gaps = np.float32([[1, np.nan, 3, np.nan], [np.nan, 2, 1, 2], [np.nan] * 4, [np.nan, -np.inf, 0, np.inf]])
    ties = np.round(numbers([3, 40]))
    ties[2, 1:] = -np.inf
    top = {f"top {k}": (partial(tf.math.top_k, k=k), ties) for k in (1, 7, 20)}
    assert_like_tensorflow({"nan": (positions, gaps), **top}, each=True)


def test_own_functions_are_within_three_units_in_the_last_place():
    x = np.concatenate([np.geomspace(1e-37, 1e38, 20000), np.linspace(0, 88, 20000)[1:]]).astype(np.float32)
    signed = np.concatenate([x, -x]).clip(-87, 88)
    text = exported(
        lambda x, s: (tf.math.log(x), tf.sqrt(x), tf.math.rsqrt(x), tf.exp(s), tf.tanh(s), tf.sigmoid(s)),
        x,
        signed,
    )
    wide, s = x.astype(float), signed.astype(float)
    exact = np.log(wide), np.sqrt(wide), wide**-0.5, np.exp(s), np.tanh(s), 1 / (1 + np.exp(-s))
    for compiler in (("gcc", "-O3", "-march=native"), ("gcc", "-O1", "-U__SSE2__")):
        for got, wanted in zip(c_builds.run(text, [(None, [x, signed])], compiler)[0], exact, strict=True):
            assert (np.abs(got - wanted) <= 3 * np.spacing(np.abs(wanted).astype(np.float32))).all()


def test_integers_wrap_and_round_as_in_tensorflow():
    def arithmetic(x, y):
        bits = tf.bitwise
        shifts = bits.left_shift(x, y), bits.right_shift(x, y), bits.invert(bits.bitwise_xor(x, y) & x | y)
        return (
            x + y,
            x - y,
            x * y,
            x // y,
            x % y,
            tf.truncatediv(x, y),
            tf.maximum(x, y),
            x < y,
            x == x,
            *shifts,
        )

    def signed(x, y):
        return -x, tf.abs(x), tf.sign(x), x ** (y % 9), tf.reduce_sum(x), tf.cumsum(x), tf.argmin(x), x @ x

    cases = {}
    for dtype in ("int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"):
        limits = np.iinfo(dtype)
        values = np.array(
            [limits.min + 1, limits.max, limits.max // 3, 1, 2, 7, max(limits.min, -3) or 5], dtype
        )
        cases[dtype] = (arithmetic, *np.meshgrid(values, values))
    assert_like_tensorflow(cases | {f"signed {x}": (signed, *cases[x][1:]) for x in ("int32", "int64")})


def test_casts_between_all_types():
    types = [
        tf.half,
        tf.bfloat16,
        tf.float32,
        tf.float64,
        tf.int8,
        tf.uint8,
        tf.int32,
        tf.uint32,
        tf.int64,
        tf.bool,
    ]
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    ties = np.float32(
        [2**-25, 3 * 2**-25, 1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-8, 65519, 65520, np.nan, -1e38]
    )
    cases = {
        "all": (
            lambda x: [tf.cast(tf.cast(x, a), b) for a in types for b in types],
            np.float32([0, 0.7, 1, 99.9]),
        ),
        "halves": (lambda x: (tf.cast(x, tf.float32), tf.bitcast(x * 0.3 + 0, tf.int16)[:0x7C00]), halves),
        "ties": (lambda x: [tf.cast(tf.cast(x, narrow), tf.float32) for narrow in types[:2]], ties),
        "complex": (lambda z: (z * tf.math.conj(z[::-1]), tf.abs(z)), np.complex64([1 + 2j, -3j])),
    }
    assert_like_tensorflow(cases, each=True)


def test_a_float_that_fits_no_integer_is_no_undefined_behaviour():
    x = np.float32([np.nan, np.inf, -1e30, -1])
    text = exported(lambda x: [tf.cast(x, type) for type in (tf.int32, tf.int64, tf.uint8, tf.uint64)], x)
    assert c_builds.run(text, [(None, [x])])[0][0].tolist() == [-(2**31)] * 3 + [-1]


def convolution(image, filter, strides, padding, conv=tf.nn.conv2d):
    return with_gradients(lambda x, w: conv(x, w, [1, *strides, 1], padding)), numbers(image), numbers(filter)


LARGE = {
    "ragged tiles": (with_gradients(lambda x, w: tf.nn.relu(x @ w)), numbers([29, 37]), numbers([37, 83])),
    "f64": (with_gradients(tf.matmul), numbers([13, 5], "float64"), numbers([5, 19], "float64")),
    "long product": (with_gradients(tf.matmul), numbers([3, 2311]), numbers([2311, 6])),
    "one column": (with_gradients(tf.matmul), numbers([1, 70]), numbers([70, 1])),
    "one row": (with_gradients(tf.matmul), numbers([1, 70]), numbers([70, 33])),
    "rows in one cache set": (with_gradients(tf.matmul), numbers([30, 259]), numbers([259, 1024])),
    "panels in strips": (with_gradients(tf.matmul), numbers([67, 400]), numbers([400, 480])),
    "transposed panels": (
        with_gradients(partial(tf.matmul, transpose_b=True)),
        numbers([2, 350, 130], "float64"),
        numbers([2, 288, 130], "float64"),
    ),
    "filter in panels": convolution([2, 7, 6, 96], [3, 3, 96, 96], [1, 1], "SAME"),
    "few outputs": convolution([2, 9, 9, 48], [3, 3, 48, 3], [1, 1], "SAME"),
    "attention": (
        with_gradients(lambda q, k: tf.einsum("bthd,bshd->bhts", q, k)),
        *[numbers([2, 9, 3, 5])] * 2,
    ),
    "same": convolution([4, 32, 33, 9], [3, 3, 9, 17], [1, 1], "SAME"),
    "strided": convolution([2, 11, 12, 3], [3, 2, 3, 20], [2, 3], "SAME"),
    "even taps": convolution([2, 5, 17, 8], [2, 4, 8, 3], [1, 1], "SAME"),
    "five taps": convolution([2, 1, 23, 9], [1, 5, 9, 4], [1, 1], "VALID"),
    "few channels": convolution([3, 20, 20, 1], [5, 5, 1, 6], [1, 1], "VALID"),
    "depthwise": convolution([2, 9, 7, 21], [3, 3, 21, 1], [2, 2], "SAME", tf.nn.depthwise_conv2d),
    "long sums": (
        lambda x: [tf.reduce_sum(x, axis) for axis in (0, 1, [0, 2], None)],
        numbers([1031, 3, 70]) + 2,
    ),
    "sums in parts": (
        lambda x: [tf.reduce_sum(x[::-1], axis) for axis in ([0, 1], [0, 2], None)],
        numbers([6, 102, 90]) + 2,
    ),
    "product in parts": (with_gradients(tf.matmul), numbers([5, 1028]), numbers([1028, 7])),
    "large operands in parts": (tf.matmul, numbers([65, 1200]), numbers([1200, 64])),
    "depthwise in parts": convolution([4, 12, 13, 8], [3, 3, 8, 1], [1, 1], "SAME", tf.nn.depthwise_conv2d),
}


@pytest.mark.parametrize(
    "compiler",
    [
        ("gcc", *c_builds.SANITIZED),
        ("gcc", "-O2", "-fopenmp"),
        ("gcc", "-O1", "-U__SSE2__"),  # The tiles of a CPU without vectors.
    ],
    ids=["sanitized", "threads", "scalar"],
)
def test_tiles_and_blocks(compiler):
    assert_like_tensorflow(LARGE, compiler=compiler)


def test_a_sum_of_many_equal_terms_does_not_drift():
    x = np.full([1 << 22], 0.1, np.float32)
    text = exported(lambda x: (tf.reduce_sum(x), tf.reshape(x, [2, -1]) @ tf.reshape(x, [-1, 2])), x)
    total, products = c_builds.run(text, [(None, [x])], ("gcc", "-O2"))[0]
    np.testing.assert_allclose([total, *products.ravel() * 20], x.sum(dtype=float), 2e-5)
