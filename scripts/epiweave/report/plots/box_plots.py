"""Box plots."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from epiweave.report.plots import panels as plots

QUANTILES = [0.05, 0.25, 0.5, 0.75, 0.95]


def draw_box_plot(
    axes: Axes, groups: Mapping[Any, Any], title: str, *, horizontal: bool = False
) -> None:
    """Draw each group's median, interquartile range, and 5th to 95th percentile whiskers.

    NaN values are skipped. A group with only NaN values is labelled NA.
    """
    lower_whisker, lower_quartile, median, upper_quartile, upper_whisker = np.transpose(
        [pd.Series(values, dtype=float).quantile(QUANTILES) for values in groups.values()]
    )
    positions, names = np.arange(len(groups)), plots.truncate_labels(list(groups))
    draw_lines, draw_bars = (axes.hlines, axes.barh) if horizontal else (axes.vlines, axes.bar)
    draw_lines(positions, lower_whisker, upper_whisker, color=plots.BLUE, lw=0.8)
    draw_bars(positions, upper_quartile - lower_quartile, 0.6, lower_quartile, color=plots.BLUE)
    draw_bars(positions, 0, 0.6, median, edgecolor=plots.COLOURS[1], lw=1.5)
    for index in np.flatnonzero(np.isnan(median)).tolist():
        x, y = (0, index) if horizontal else (index, 0)
        axes.text(x, y, "NA", size=7, ha="left" if horizontal else "center", va="bottom")
    value_limits = (0, 1.06 * np.nanmax(upper_whisker, initial=0) or 1)
    if horizontal:
        axes.set_yticks(positions, names, fontsize=7)
        axes.set(ylim=(len(positions), -1), xlim=value_limits)
    else:
        axes.set_xticks(positions, names, fontsize=7, rotation=90 * (len("".join(names)) > 24))
        axes.set(xlim=(-1, len(positions)), ylim=value_limits)
    axes.set_title(title)
