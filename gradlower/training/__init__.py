"""From an inference .tflite file to a training step, and from trained weights back to an inference file."""
