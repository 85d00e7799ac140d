"""Audio front ends as people write them: no complex value is left in the file."""

import micro
import numpy as np
import pytest
import tensorflow as tf
from oracle import exported
from runtimes import assert_close, interpreters, invoke

import gradlower

signal = tf.signal


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def stft(x):
    return signal.stft(x, 100, 40)


def mfcc(x):
    mel = tf.tensordot(tf.abs(stft(x)), signal.linear_to_mel_weight_matrix(12, 65, 16000, 300, 7600), 1)
    return signal.mfccs_from_log_mel_spectrograms(tf.math.log(mel + 1e-6))[..., :8]


def rearranged(x):
    z = tf.transpose(stft(x), [0, 2, 1])[:, 1::2, :, None]
    z = tf.concat([tf.pad(z, [[0, 0], [1, 0], [0, 0], [0, 0]]), tf.zeros_like(z), tf.reverse(z, [1])], 1)
    return tf.math.imag(tf.reduce_mean(z, 2) / (2 - 1j)), tf.cast(tf.gather(z, [2, 0], axis=2), tf.float32)


def gradient_of(function):
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return tape.gradient(y, x)

    return gradient


PIPELINES = {
    "power": lambda x: (tf.abs(z := stft(x)) ** 2, tf.math.real(z * tf.math.conj(z))),
    "padded at the end": lambda x: tf.abs(signal.stft(x, 64, 48, pad_end=True)),
    "cropped": lambda x: tf.math.imag(signal.stft(x, 100, 40, fft_length=81)),
    "mfcc": mfcc,
    "rearranged": rearranged,
    "there and back": lambda x: signal.inverse_stft(stft(x) * 0.5j, 100, 40),
    "cosine transforms": lambda x: [signal.dct(x[:, :20], type, norm=None) for type in (1, 2, 3, 4)],
    "complex": lambda x: tf.math.real(signal.ifft(signal.fft(tf.complex(x, x * x)) ** 2)),
    "spectral loss": gradient_of(lambda x: tf.abs(stft(x))),
}


def results_everywhere(function, x):
    for interpreter in interpreters(gradlower.compile(exported(function, tf.TensorSpec([None, x.shape[1]])))):
        yield invoke(interpreter, [x])
    yield micro.run(gradlower.compile(exported(function, x), target="micro"), [x])


@pytest.mark.parametrize("name", PIPELINES)
def test_pipeline_matches_tensorflow(name):
    x = noise(3, 300)
    expected = tf.nest.flatten(PIPELINES[name](tf.constant(x)))
    for results in results_everywhere(PIPELINES[name], x):
        assert_close(results, expected)


def test_the_phase_of_a_real_bin_is_never_minus_pi():
    x = noise(3, 300)
    z = stft(x).numpy()
    for (angle,) in results_everywhere(lambda x: tf.math.angle(stft(x)), x):
        assert_close([angle[..., ::64]], [np.angle(z[..., ::64])])
        assert_close([np.abs(z) * np.exp(1j * angle)], [z])


def test_audio_of_any_length_and_loudness():
    content = gradlower.compile(exported(lambda x: tf.abs(stft(x)), tf.TensorSpec([None, None])))
    for interpreter in interpreters(content):
        for x, gain in (noise(1, 100), 1e25), (noise(2, 333), 1e-25):
            assert_close([invoke(interpreter, [x * gain])[0] / gain], [tf.abs(stft(x))])
        assert not invoke(interpreter, [np.zeros((1, 200), np.float32)])[0].any()


@pytest.mark.parametrize(("length", "most_bytes"), [(2048, 60_000), (2 * 509, 40_000), (16000, 200_000)])
def test_a_long_transform_makes_a_small_file(length, most_bytes):
    def spectrum(x):
        return tf.abs(signal.rfft(x))

    content = gradlower.compile(exported(spectrum, x := noise(2, length)))
    assert len(content) < most_bytes
    for interpreter in interpreters(content):
        assert_close(invoke(interpreter, [x]), [spectrum(x)])


@pytest.mark.parametrize(
    ("function", "length", "message"),
    [
        (lambda x: tf.abs(signal.rfft(x)), 4099, "prime factor above 4096"),
        (lambda x: tf.abs(signal.rfft(x)), None, "known at compile time"),
        (signal.rfft, 8, "real and imaginary parts"),
    ],
)
def test_refusals(function, length, message):
    with pytest.raises(gradlower.GradlowerError, match=message):
        gradlower.compile(exported(function, tf.TensorSpec([2, length])))
