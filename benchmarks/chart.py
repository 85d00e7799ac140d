"""The chart in docs/performance.md."""

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

BARS = {
    "c": ("gradlower, C", "#1a73e8"),
    "litert": ("gradlower, LiteRT", "#8ab4f8"),
    "tensorflow": ("TensorFlow", "#f29900"),
    "xla": ("XLA", "#fdd663"),
    "torch": ("PyTorch", "#5f6368"),
    "torch.compile": ("torch.compile", "#bdc1c6"),
}


def draw_chart(times, fastest_peer, path):
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    axes = figure.subplots()
    places, width = np.arange(len(times)), 0.85 / len(BARS)
    for index, (key, (label, colour)) in enumerate(BARS.items()):
        ratios = [model[key] / fastest_peer(model) for model in times.values()]
        bars = axes.bar(
            places + (index - (len(BARS) - 1) / 2) * width, ratios, width, label=label, color=colour
        )
        axes.bar_label(bars, fmt="%.2f" if key == "c" else "%.1f", size=6)
    axes.axhline(1, color="black", linewidth=0.5)
    axes.set_xticks(places, list(times))
    axes.set_ylabel("step time / the fastest peer's (lower is better)", size=8)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(frameon=False, ncols=len(BARS), loc="outside upper center", fontsize=8)
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
