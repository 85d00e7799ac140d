"""Seeded Keras models, each with a loss, an optimiser and batches to train on."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers, losses, optimizers

from gradlower.samples.draw import Draw

ACTIVATIONS = "linear relu6 tanh sigmoid gelu silu elu selu softplus softsign leaky_relu hard_silu mish"


def _weighted(draw):
    regularizer = draw.pick(None, None, None, "l1", "l2", keras.regularizers.L1L2(0.01, 0.02))
    return {
        "activation": draw.pick("relu", draw.pick(*ACTIVATIONS.split())),
        "use_bias": draw.integer(0, 3) > 0,
        "bias_initializer": "random_normal",  # Zeros would put padding on the kink of a ReLU.
        draw.pick("bias_regularizer", "activity_regularizer"): regularizer,
    }


def _dense(draw, x):
    how = {
        "kernel_regularizer": draw.pick(None, "l2"),
        "kernel_constraint": draw.pick(None, None, "max_norm"),
    }
    return layers.Dense(draw.integer(2, 6), **_weighted(draw), **how)(x)


def _norm(draw, x):
    kinds = [layers.BatchNormalization, layers.LayerNormalization, layers.RMSNormalization]
    return draw.pick(*kinds, kinds[0], lambda **how: layers.GroupNormalization(1, **how))(epsilon=0.01)(x)


def _dropout(draw, x):
    return draw.pick(layers.Dropout, layers.Dropout, layers.GaussianNoise, layers.GaussianDropout)(0.25)(x)


def _activation(draw, x):
    return draw.pick(
        lambda: layers.PReLU("random_normal"),
        layers.Softmax,
        layers.UnitNormalization,
        lambda: layers.ReLU(1.5, 0.1),
    )()(x)


def _branch(draw, x):
    merge = draw.pick(layers.Add, layers.Multiply, layers.Concatenate, layers.Average, layers.Maximum)
    return merge()([x, layers.Dense(x.shape[-1], **_weighted(draw))(x)])


def _spatial(name, x):
    return getattr(layers, name.format(f"{x.ndim - 2}D"))


def _window(draw, x):
    sizes = [draw.integer(1, min(3, size)) for size in x.shape[1:-1]]
    return sizes, {"strides": draw.pick(1, 1, 2), "padding": draw.pick("same", "valid")}


def _convolution(draw, x):
    name = draw.pick("Conv{}", "Conv{}", "SeparableConv{}", "DepthwiseConv{}", "Conv{}Transpose")
    sizes, how = _window(draw, x)
    if how == {"strides": 1, "padding": "same"} and "Transpose" not in name:
        how["dilation_rate"] = draw.pick(1, 2)
    if name.startswith(("Separable", "Depthwise")):
        how["depth_multiplier"] = draw.integer(1, 2)
    filters = [] if name.startswith("Depthwise") else [draw.integer(2, 5)]
    return _spatial(name, x)(*filters, sizes, **how, **_weighted(draw))(x)


def _pool(draw, x):
    sizes, how = _window(draw, x)
    return _spatial(draw.pick("MaxPooling{}", "AveragePooling{}"), x)(sizes, **how)(x)


def _resize(draw, x):
    if x.ndim == 4 and draw.flag():
        return layers.UpSampling2D(interpolation="bilinear")(x)
    return _spatial(draw.pick("UpSampling{}", "ZeroPadding{}"), x)(2)(x)


def _attention(draw, x):
    if draw.integer(0, 3) == 0:
        return draw.pick(layers.Attention, layers.AdditiveAttention)(use_scale=True)([x, x])
    return layers.MultiHeadAttention(draw.integer(1, 2), draw.integer(2, 3))(
        x, x, use_causal_mask=draw.flag()
    )


def _recurrent(draw, x):
    how = {"return_sequences": draw.flag(), "go_backwards": draw.flag(), "unroll": draw.integer(0, 3) == 0}
    layer = draw.pick(layers.SimpleRNN, layers.GRU, layers.LSTM)(draw.integer(2, 4), **how)
    return (layers.Bidirectional(layer) if draw.integer(0, 3) == 0 and not layer.go_backwards else layer)(x)


ANYWHERE = (_dense, _norm, _dropout, _activation, _branch)
WINDOWS = (_convolution, _convolution, _pool, _resize)
BY_RANK = {2: ANYWHERE, 3: (*ANYWHERE, *WINDOWS, *[_attention, _recurrent] * 2), 4: (*ANYWHERE, *WINDOWS * 2)}


def _loss(draw):
    """With the activation that comes before it, and the kind of labels that it takes."""
    logits = draw.flag()
    softmax, sigmoid = (None, None) if logits else ("softmax", "sigmoid")
    return draw.pick(
        (losses.SparseCategoricalCrossentropy(logits), softmax, "classes"),
        (losses.CategoricalCrossentropy(logits, draw.pick(0, 0.1)), softmax, "shares"),
        (
            draw.pick(losses.BinaryCrossentropy, losses.BinaryFocalCrossentropy)(from_logits=logits),
            sigmoid,
            "shares",
        ),
        (draw.pick("kl_divergence", "poisson", "categorical_focal_crossentropy"), "softmax", "shares"),
        (draw.pick("mse", "mae", "huber", "log_cosh", "cosine_similarity", "squared_hinge"), None, "shares"),
    )


def _optimizer(draw):
    """A large epsilon keeps the rounding noise in a gradient that is really zero from becoming a step."""
    how = draw.pick({}, {}, {"clipnorm": 0.5}, {"global_clipnorm": 0.5}, {"weight_decay": 0.1})
    if draw.flag():
        return optimizers.SGD(0.05, draw.pick(0.0, 0.9), **how)
    kind = draw.pick(
        optimizers.Adam, optimizers.AdamW, optimizers.RMSprop, optimizers.Adagrad, optimizers.Nadam
    )
    return kind(0.02, epsilon=0.01, **how)


def random_model(seed, batch_sizes=(None, None, 4, 1)):
    """A compiled model, and three batches of inputs and labels."""
    keras.utils.set_random_seed(seed)
    draw = Draw(seed)
    batch_size, has_tokens = draw.pick(*batch_sizes), draw.integer(0, 3) == 0
    shape = (
        draw.sizes(1, 3, 5)
        if has_tokens
        else [*draw.sizes(draw.pick(0, 1, 1, 2, 2), 3, 6), draw.integer(1, 4)]
    )
    x = given = keras.Input(shape, batch_size, "int32" if has_tokens else "float32")
    if has_tokens:
        x = layers.Embedding(6, 4, "random_normal", mask_zero=draw.flag())(x)
    for _ in range(draw.integer(2, 5)):
        x = draw.pick(*BY_RANK[x.ndim])(draw, x)
    if x.ndim > 2:
        x = _spatial(draw.pick("Flatten", "GlobalAveragePooling{}", "GlobalMaxPooling{}"), x)()(x)
    loss, activation, labels = _loss(draw)
    model = keras.Model(given, layers.Dense(3, activation)(x))
    model.compile(_optimizer(draw), loss)

    def batch(size):
        shares = draw.floats([size, 3], 0.1, 1)
        y = draw.indices([size], 3) if labels == "classes" else shares / np.sum(shares, 1, keepdims=True)
        return draw.indices([size, *shape], 6) if has_tokens else draw.floats([size, *shape]), y

    return model, [batch(batch_size or size) for size in (3, 1, 4)]


def step(model, x, y):
    with tf.GradientTape() as tape:
        loss = model.compute_loss(x, y, model(x, training=True))
    model.optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
    return loss
