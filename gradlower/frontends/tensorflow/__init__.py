"""SavedModels and TensorFlow's own objects. Only these readers and Keras's need TensorFlow."""
