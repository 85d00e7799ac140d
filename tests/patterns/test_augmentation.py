"""Keras's image augmentation, and the projective transform behind most of it."""

import keras
import micro
import numpy as np
import pytest
import tensorflow as tf
from oracle import exported
from runtimes import assert_close, interpreters, invoke

import gradlower

IMAGES = np.random.default_rng(0).uniform(0, 255, (3, 6, 7, 3)).astype(np.float32)
# Shifts onto pixels and halfway between them, far outside too; then a column of points at infinity.
TRANSFORMS = np.float32(
    [[1, 0, shift, 0, 1, -shift, 0, 0] for shift in np.arange(-30, 30, 0.5)] + [[1, 0, 0, 0, 1, 0, -0.5, 0]]
)


@pytest.mark.parametrize("mode", ["CONSTANT", "REFLECT", "WRAP", "NEAREST"])
def test_edges_ties_and_points_at_infinity(mode):
    def warp(images, transforms):
        return [
            tf.raw_ops.ImageProjectiveTransformV3(
                images=images,
                transforms=transforms,
                output_shape=tf.shape(images)[1:3],
                fill_value=9.0,
                interpolation=interpolation,
                fill_mode=mode,
            )
            for interpolation in ("NEAREST", "BILINEAR")
        ]

    images = IMAGES[[0] * len(TRANSFORMS), :, :3]
    for typed in (images, images.astype(np.uint8)) if mode == "CONSTANT" else (images,):
        any_size = tf.TensorSpec([None, None, None, 3], typed.dtype)
        for interpreter in interpreters(
            gradlower.compile(exported(warp, any_size, tf.TensorSpec([None, 8])))
        ):
            assert_close(invoke(interpreter, [typed, TRANSFORMS]), warp(typed, TRANSFORMS))
    content = gradlower.compile(exported(warp, images, TRANSFORMS), target="micro")
    assert_close(micro.run(content, [images, TRANSFORMS]), warp(images, TRANSFORMS))


LAYERS = {
    "RandomRotation": (0.3,),
    "RandomZoom": (0.3, 0.2),
    "RandomTranslation": (0.3, 0.2),
    "RandomShear": (0.3, 0.2),
    "RandomFlip": (),
    "RandomCrop": (4, 5),
    "RandomContrast": (0.3,),
    "RandomBrightness": (0.3,),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layer_draws_what_keras_draws(name):
    module = tf.Module()
    module.layer = getattr(keras.layers, name)(*LAYERS[name], seed=1)
    module.state = [variable.value for variable in module.layer.variables]
    step = tf.function(lambda x: {"y": module.layer(x, training=True)}, autograph=False)
    any_batch = step.get_concrete_function(tf.TensorSpec([None, *IMAGES.shape[1:]]))
    runtimes = interpreters(gradlower.compile(any_batch))
    for x in (IMAGES[:1], IMAGES):
        expected = any_batch(tf.constant(x))["y"]
        for interpreter in runtimes:
            assert_close(invoke(interpreter, [x]), [expected])
    if name in ("RandomRotation", "RandomCrop"):
        with pytest.warns(UserWarning, match="other values"):
            content = gradlower.compile(any_batch, target="micro", batch_size=len(IMAGES))
        (y,) = micro.run(content, [IMAGES])
        assert y.shape == expected.shape and 0 <= y.min() < y.max() <= 255.001


def test_micro_resizes_a_window_with_computed_bounds():
    def crop(x, bounds):
        return tf.image.resize(x[:, bounds[0] : bounds[1], bounds[2] : bounds[3], :], [4, 5])

    content = gradlower.compile(exported(crop, IMAGES, np.zeros(4, np.int32)), target="micro")
    for bounds in np.int32([[1, 5, 2, 7], [-3, 99, -99, -1], [5, 6, 0, 2]]):
        assert_close(micro.run(content, [IMAGES, bounds]), [crop(IMAGES, bounds)])
    with pytest.raises(RuntimeError):  # As in TensorFlow, an empty window cannot be resized.
        micro.run(content, [IMAGES, np.int32([2, 2, 0, 3])])


def test_tensorflows_gradient_passes_through_a_warp():
    """It inverts the transform, as when a layer with weights comes before the augmentation."""

    def gradient(x, transforms):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.raw_ops.ImageProjectiveTransformV3(
                images=x, transforms=transforms, output_shape=[6, 7], fill_value=0.0, interpolation="BILINEAR"
            )
        return tape.gradient(y, x, x)

    turns = np.float32(
        [[np.cos(a), -np.sin(a), 3, np.sin(a), np.cos(a), 1, 0, 0] for a in (0.3, np.pi / 2, 2)]
    )
    text = exported(gradient, tf.TensorSpec([None, 6, 7, 3]), tf.TensorSpec([None, 8]))
    for interpreter in interpreters(gradlower.compile(text)):
        assert_close(invoke(interpreter, [IMAGES, turns]), [gradient(tf.constant(IMAGES), turns)])
        with pytest.raises(RuntimeError):  # A singular transform fails in TensorFlow too.
            invoke(interpreter, [IMAGES, 0 * turns])
