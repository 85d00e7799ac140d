"""Sparse lookups, partitions and CTC loss as people call them, with TensorFlow's own gradients."""

import keras
import micro
import numpy as np
import pytest
import tensorflow as tf
from oracle import exported
from runtimes import assert_close, interpreters, invoke
from stateful import floats

import gradlower


def with_gradients(function):
    def both(*inputs):
        watched = [x for x in inputs if x.dtype.is_floating]
        with tf.GradientTape() as tape:
            tape.watch(watched)
            results = tf.nest.flatten(function(*inputs))
            total = sum(tf.reduce_sum(tf.sin(y)) for y in results)
        gradients = tape.gradient(total, watched)
        return results + [tf.convert_to_tensor(x) for x in gradients if x is not None]

    return both


def assert_agrees(function, *calls):
    """One file takes all the calls: a size that differs between them is unknown."""
    both = with_gradients(function)
    specs = [
        tf.TensorSpec([n[0] if len(set(n)) == 1 else None for n in zip(*map(np.shape, xs))], xs[0].dtype)  # noqa: B905
        for xs in zip(*calls, strict=True)
    ]
    program = exported(both, *specs)
    runtimes = interpreters(gradlower.compile(program))
    for index, inputs in enumerate(calls):
        expected = both(*map(tf.constant, inputs))
        for runtime in runtimes:
            assert_close(invoke(runtime, inputs), expected, f"call {index}")
    return program, expected


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn"])
@pytest.mark.parametrize("lookup", [tf.nn.embedding_lookup_sparse, tf.nn.safe_embedding_lookup_sparse])
def test_sparse_lookups(lookup, combiner, is_weighted):
    is_safe = lookup is tf.nn.safe_embedding_lookup_sparse

    def function(table, ids, weights):
        places, shape = tf.where(ids != 0), tf.shape(ids, tf.int64)
        ids, weights = (tf.SparseTensor(places, tf.gather_nd(x, places), shape) for x in (ids, weights))
        options = {"default_id": 2} if is_safe and combiner == "mean" else {}
        return lookup(table, ids, weights if is_weighted else None, combiner=combiner, **options)

    batches = [[[3, 0, 3], [0, 0, 0], [1, 5, 3]], [[4, 2, 0]]]
    batches += [[[-1, 0, 0], [2, -1, 4], [0, 0, 0], [0, 0, 0]], [[0, 0, 0]] * 2] * is_safe
    assert_agrees(function, *((floats(6, 4), np.int64(ids), floats(len(ids), 3)) for ids in batches))


def test_a_lookup_of_ragged_ids():
    def function(table, ids):
        return tf.nn.embedding_lookup_sparse(table, tf.RaggedTensor.from_tensor(ids, padding=0), None, "sum")

    batches = [[[3, 3, 0], [0, 0, 0], [1, 5, 3]], [[4, 2, 0]]]
    assert_agrees(function, *((floats(6, 4), np.int64(ids)) for ids in batches))


def test_partitions_may_be_empty():
    batches = [[2, 0, 2, 1], [1, 1], [0]]
    calls = ((floats(len(ids), 3), np.int32(ids)) for ids in batches)
    assert_agrees(lambda x, ids: tf.dynamic_partition(x, ids, 3), *calls)


OUT_OF_RANGE = {
    "partition": lambda x, ids: tf.dynamic_partition(x, ids, 2),
    "segment": lambda x, ids: tf.sparse.segment_sum(x, [0, 1], ids, 2),
    "row": lambda x, ids: tf.sparse.segment_mean(x, ids, [0, 1], 2),
}


@pytest.mark.parametrize("name", OUT_OF_RANGE)
@pytest.mark.parametrize("ids", [[0, 2], [-1, 0]], ids=str)
def test_an_id_out_of_range_fails(name, ids):
    inputs = floats(2, 3), np.int32(ids)
    program = exported(OUT_OF_RANGE[name], *inputs)
    for runtime in interpreters(gradlower.compile(program)):
        with pytest.raises(RuntimeError):
            invoke(runtime, inputs)
    if name != "partition":
        with pytest.raises(RuntimeError):
            micro.run(gradlower.compile(program, target="micro"), inputs)


def dense_ctc(logits, labels, **options):
    lengths = tf.math.count_nonzero(labels, 1, dtype=tf.int32)
    frames = tf.shape(logits)[1] - lengths % 2
    return tf.nn.ctc_loss(labels, logits, lengths, frames, logits_time_major=False, **options)


CTC_LOSSES = {
    "last is blank": lambda logits, labels: dense_ctc(logits, labels, blank_index=-1),
    "unique": lambda logits, labels: dense_ctc(logits, labels, unique=tf.nn.ctc_unique_labels(labels)),
    "keras": lambda logits, labels: keras.losses.CTC()(labels, logits),
}


def utterances(batch, frames):
    return 4 * floats(batch, frames, 5), np.int32([[1, 1, 2], [3, 0, 0], [2, 3, 0]][:batch])


@pytest.mark.parametrize("name", CTC_LOSSES)
def test_ctc_loss_at_any_size(name):
    assert_agrees(CTC_LOSSES[name], utterances(3, 7), utterances(1, 20))


def sparse_ctc(logits, labels):
    frames = tf.fill(tf.shape(labels)[:1], logits.shape[1])
    return tf.nn.ctc_loss(tf.sparse.from_dense(labels), logits, None, frames, False, blank_index=0)


def test_ctc_loss_of_sparse_labels_needs_a_fixed_number_of_frames():
    assert_agrees(sparse_ctc, utterances(3, 20), utterances(1, 20))
    specs = tf.TensorSpec([None, 2, 5]), tf.TensorSpec([2, 3], tf.int32)
    program = exported(lambda x, y: tf.compat.v1.nn.ctc_loss(tf.sparse.from_dense(y), x, [4, 4]), *specs)
    with pytest.raises(gradlower.LoweringError, match="dense labels"):
        gradlower.compile(program)


@pytest.mark.parametrize("ignores", [False, True])
def test_ctc_kernel_with_too_few_frames(ignores):
    def loss(logits, labels, frames):
        options = {"time_major": False, "ignore_longer_outputs_than_inputs": ignores}
        return tf.compat.v1.nn.ctc_loss(tf.sparse.from_dense(labels), logits, frames, **options)

    # The first utterance fits, has no room for the blank between its equal labels, or is too long.
    fits, no_path, too_long = ((*utterances(2, 4), np.int32([frames, 3])) for frames in (4, 3, 2))
    for runtime in interpreters(gradlower.compile(exported(loss, *fits))):
        for inputs in [fits, no_path] + [too_long] * ignores:
            assert_close(invoke(runtime, inputs), [loss(*inputs)])
        if not ignores:
            with pytest.raises(RuntimeError):
                invoke(runtime, too_long)


def test_ctc_loss_on_micro():
    inputs = utterances(2, 6)
    program, expected = assert_agrees(dense_ctc, inputs)
    assert_close(micro.run(gradlower.compile(program, target="micro"), inputs), expected)
