"""The report's two plots, as SVG images that need no other file."""

import io
from base64 import b64encode
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from valtiming.train.evaluation.metrics import calibration_bins, counts_by_level
from valtiming.train.evaluation.predictions import Predictions

# The page draws the legend, so that names in any script are set in the reader's fonts.
COLOURS = ("#1f63b5", "#c2570c", "#2b8a3e", "#862e9c", "#a61e4d", "#0b7285", "#5c5f66")
_GUIDE: dict[str, Any] = {"color": "#7a828c", "linestyle": "--", "linewidth": 1}


def precision_recall(systems: Sequence[Predictions]) -> str:
    """Each curve, a dot at its threshold, and the precision of guessing."""
    axes = _axes("Recall", "Precision")
    axes.axhline(systems[0].labels.mean(), **_GUIDE)
    for system, colour in zip(systems, cycle(COLOURS)):
        if not system.labels.any():
            continue
        _, positives, negatives = counts_by_level(system.labels, system.probabilities, np.ones(len(system.rows)))
        tp, said = positives.cumsum(), (positives + negatives).cumsum()
        axes.step(np.append(0, tp / tp[-1]), np.append(tp[0] / said[0], tp / said), where="pre", color=colour)
        if system.validate.any():
            right = system.counts()["tp"]
            axes.plot(right / tp[-1], right / system.validate.sum(), "o", color=colour, markersize=9, mec="white")
    return _data_uri(axes)


def reliability(systems: Sequence[Predictions]) -> str:
    """One dot a probability bin, with an area that grows with its rows. Calibrated dots lie on the diagonal."""
    axes = _axes("Predicted probability", "Share labelled validate")
    axes.axline((0, 0), slope=1, **_GUIDE)
    for system, colour in zip(systems, cycle(COLOURS)):
        _, bins, sizes = np.unique(calibration_bins(system.probabilities), return_inverse=True, return_counts=True)
        predicted, observed = np.bincount(bins, system.probabilities) / sizes, np.bincount(bins, system.labels) / sizes
        axes.plot(predicted, observed, color=colour, linewidth=1, alpha=0.5)
        axes.scatter(predicted, observed, 12 + 400 * sizes / sizes.sum(), colour, clip_on=False, zorder=3)
    return _data_uri(axes)


def _axes(x: str, y: str) -> Axes:
    axes = Figure((4.4, 3.6), layout="constrained").subplots()
    axes.set(xlabel=x, ylabel=y, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8ebef")
    return axes


def _data_uri(axes: Axes) -> str:
    image = io.BytesIO()
    axes.figure.savefig(image, format="svg", metadata={"Date": None})  # type: ignore[union-attr]
    return "data:image/svg+xml;base64," + b64encode(image.getvalue()).decode()
