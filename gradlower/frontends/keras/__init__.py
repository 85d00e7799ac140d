"""A Keras model, with its loss and optimiser, as the signatures `train` and `infer`."""
