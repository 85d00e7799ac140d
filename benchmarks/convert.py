"""TensorFlow's converter, with Flex ops allowed: `python convert.py SAVED_MODEL OUT.tflite`."""

import sys
from pathlib import Path

import tensorflow as tf


def convert(saved_model, output):
    converter = tf.lite.TFLiteConverter.from_saved_model(str(saved_model))
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
    Path(output).write_bytes(converter.convert())


if __name__ == "__main__":
    convert(*sys.argv[1:])
