import gc
import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# The reference is TensorFlow's own kernels. On some CPUs it swaps in oneDNN's, which differ at the edges.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
gc.set_threshold(100_000)  # With TensorFlow loaded, each full collection has millions of objects to visit.
