import gc
import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
gc.set_threshold(100_000)  # With TensorFlow loaded, each full collection has millions of objects to visit.
