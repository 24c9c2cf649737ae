"""The report's charts, as SVG for a data address."""

import base64
import io
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter, PercentFormatter

from scblock.arrays import Array

OURS, THEIRS, MARK = "#1d5fa8", "#8a8f98", "#c2410c"
Curve = tuple[Array, Array]
"""Pairs, and the recall that they give."""


def _picture(draw: Any) -> str:
    figure = Figure(figsize=(5.4, 3.2), layout="constrained")
    stream = io.BytesIO()
    axes = figure.subplots()
    draw(axes)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(stream, format="svg", metadata={"Date": None, "Creator": None, "Type": None, "Format": None})
    return base64.b64encode(stream.getvalue()).decode()


def recall_chart(ours: Curve, bm25: Curve | None, cut: tuple[int, float], method: str) -> str:
    def draw(axes: Any) -> None:
        axes.plot(*ours, color=OURS, linewidth=2, label=method)
        if bm25:
            axes.plot(*bm25, color=THEIRS, linewidth=2, label="BM25, fixed k")
        axes.plot(max(cut[0], 1), cut[1], "o", color=MARK, label="the cut", clip_on=False)
        lowest = max(0.0, min(0.8, cut[1] - 0.1))
        shown = ours[0][ours[1] >= lowest]
        axes.set(xscale="log", xlabel="pairs", ylabel="recall", ylim=(lowest, 1.003))
        axes.set_xlim(left=0.7 * shown.min(initial=max(cut[0], 1)))
        axes.xaxis.set(major_formatter=EngFormatter(sep=""), minor_formatter=NullFormatter())
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=1))
        axes.legend(frameon=False, loc="lower right")

    return _picture(draw)


def score_chart(kept: Array, kept_count: int, retrieved: Array) -> str:
    """`kept` is a sample."""

    def draw(axes: Any) -> None:
        bins = np.histogram_bin_edges(retrieved, 50)
        axes.hist(retrieved, bins, color="#c9ccd1", label="retrieved")
        axes.hist(
            np.clip(kept, bins[0], bins[-1]),
            bins,
            weights=np.full(len(kept), kept_count / max(len(kept), 1)),
            color=OURS,
            label="kept",
        )
        axes.set(xlabel="score", ylabel="pairs", yscale="symlog")
        axes.legend(frameon=False)

    return _picture(draw)
