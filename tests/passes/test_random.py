"""Random ops give TensorFlow's numbers, and the stateful ones never repeat themselves."""

import numpy as np
import pytest
import tensorflow as tf
from control_programs import repeat
from oracle import exported
from runtimes import assert_close, interpreters, invoke

import gradlower

BATCHES = [np.zeros((batch, 3), np.float32) for batch in (2, 2, 5, 2)]
ANY_BATCH = tf.TensorSpec([None, 3])


def draw_from(x, key, counter):
    return [tf.raw_ops.StatelessRandomUniformV2(shape=tf.shape(x), key=key, counter=counter, alg=1)]


def at_counter(*halves):
    return BATCHES[0], np.array([2**64 - 5], np.uint64), np.array(halves, np.uint64)


def test_the_counter_carries_into_its_upper_words():
    arguments = at_counter(2**64 - 1, 2**32 - 1)
    text = exported(draw_from, ANY_BATCH, *arguments[1:])
    results = [invoke(interpreter, arguments) for interpreter in interpreters(gradlower.compile(text))]
    for result in (*results, list(gradlower.run(text, arguments).values())):
        np.testing.assert_array_equal(result, draw_from(*arguments))


def test_the_builtin_generator_is_right_until_it_would_lose_a_carry():
    for interpreter in interpreters(gradlower.compile(exported(draw_from, *at_counter(0, 0)))):
        for arguments in (at_counter(2**32 - 1, 7), at_counter(2**64 - 2, 7)):
            np.testing.assert_array_equal(invoke(interpreter, arguments), draw_from(*arguments))
        with pytest.raises(RuntimeError, match="GATHER"):
            invoke(interpreter, at_counter(2**64 - 1, 7))


def test_seeded_streams_follow_tensorflow_through_resizes_and_loops():
    def draw(x):
        def step(i, total):
            return [
                2 * total + tf.raw_ops.RandomUniform(shape=tf.shape(x), dtype=tf.float32, seed=1, seed2=2)
            ]

        return (
            repeat(tf.shape(x)[0], step, x, parallel_iterations=1)[0],
            repeat(3, step, x, parallel_iterations=1)[0],
            tf.raw_ops.RandomStandardNormal(shape=[3], dtype=tf.float32, seed=3),
            tf.raw_ops.RandomUniformInt(shape=[5], minval=-3, maxval=9, seed2=4),
        )

    reference = tf.function(draw, autograph=False).get_concrete_function(ANY_BATCH)
    expected = [reference(tf.constant(x)) for x in BATCHES]
    assert_close(gradlower.run(text := exported(draw, ANY_BATCH), BATCHES[:1]).values(), expected[0])
    for interpreter in interpreters(gradlower.compile(text)):
        for x, wanted in zip(BATCHES, expected, strict=True):
            assert_close(invoke(interpreter, [x]), wanted)


@pytest.mark.parametrize(("name", "rows"), [("m.tflite", None), ("m.c", 2)])
def test_a_generator_follows_tensorflow_through_a_carry(name, rows, tmp_path):
    generator = tf.random.Generator.from_state([-1024, 5, 7], "philox")

    @tf.function(input_signature=[tf.TensorSpec([rows, 3])], autograph=False)
    def draw(x):
        return {"a": generator.normal(tf.shape(x)), "b": generator.uniform([2], 0, 9, tf.int32)}

    gradlower.compile({"draw": draw}, tmp_path / name, target="c" if rows else "litert")
    device = gradlower.Runner(tmp_path / name)
    for x in BATCHES[:2]:
        assert_close(device.call("draw", x=x).values(), draw(x).values())


def test_without_seeds_every_step_and_every_interpreter_has_its_own_numbers():
    def draw(x):
        return [tf.raw_ops.RandomUniform(shape=tf.shape(x), dtype=tf.float32) for _ in range(2)]

    text = exported(draw, ANY_BATCH)
    content = gradlower.compile(text)
    assert content == gradlower.compile(text)
    draws = [y for interpreter in interpreters(content) for x in BATCHES for y in invoke(interpreter, [x])]
    draws += gradlower.run(text, BATCHES[:1]).values()
    assert len({y[0].tobytes() for y in draws}) == len(draws)
    assert all(((y >= 0) & (y < 1)).all() for y in draws)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"alg": 2}, "only the Philox algorithm"), ({"alg": 1, "dtype": tf.float64}, "only f32, f16 and bf16")],
)
def test_other_generators_are_refused(options, message):
    def draw(key, counter):
        return tf.raw_ops.StatelessRandomUniformV2(shape=[3], key=key, counter=counter, **options)

    with pytest.raises(gradlower.GradlowerError, match=message):
        gradlower.compile(exported(draw, np.zeros(1, np.uint64), np.zeros(2, np.uint64)))
