"""The chart of the suite's speed-ups."""

import matplotlib.pyplot as plt
import numpy as np


def save(speedups: dict[str, dict[str, float]], path: str) -> None:
    figure, axes = plt.subplots(figsize=(8, 3), layout="constrained")
    for shift, (direction, row) in zip((-0.2, 0.2), speedups.items(), strict=True):
        bars = axes.bar(np.arange(len(row)) + shift, list(row.values()), 0.4, label=direction)
        axes.bar_label(bars, fmt="%.1f×", fontsize="small")
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_xticks(range(len(speedups["forward"])), speedups["forward"])
    axes.set_ylabel("speed-up over the fastest peer")
    axes.margins(y=0.12)
    axes.legend(frameon=False, loc="upper left")
    figure.savefig(path, dpi=100)
