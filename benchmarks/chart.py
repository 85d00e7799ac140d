"""The chart in docs/performance.md."""

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

BARS = {
    "tflite": ("gradlower", "#1a73e8"),
    "tensorflow": ("tf.function", "#9aa0a6"),
    "xla": ("XLA", "#f29900"),
}


def draw_chart(times, path):
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    axes = figure.subplots()
    places = np.arange(len(times))
    for shift, (key, (label, colour)) in enumerate(BARS.items(), -1):
        ratios = [model[key] / model["tensorflow"] for model in times.values()]
        axes.bar_label(
            axes.bar(places + shift * 0.28, ratios, 0.26, label=label, color=colour), fmt="%.2f", size=7
        )
    axes.set_xticks(places, list(times))
    axes.set_ylabel("step time / tf.function's (lower is better)", size=8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
