"""Volcano plots."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from epiweave.report.page.elements import Plot
from epiweave.report.plots import panels as plots
from epiweave.settings import MarkersSettings

LABEL_COORDINATES = ("axes fraction", "data")
LEADER_LINE_STYLE = {
    "arrowstyle": "-",
    "linewidth": 0.4,
    "color": "grey",
    "relpos": (0, 0.5),
    "patchA": None,
}


def plot_volcanoes(
    points: Mapping[str, pd.DataFrame], thresholds: MarkersSettings, caption: str
) -> Plot:
    panels_per_row, height = (3, 3) if len(points) <= 3 else (4, 2.4)
    figure, panels = plots.create_panels(len(points), panels_per_row, height)
    for axes, (title, panel_points) in zip(panels, points.items(), strict=True):
        colours = np.where(panel_points["effect"] > 0, plots.RED, plots.BLUE)
        colours = np.where(is_significant(panel_points, thresholds), colours, plots.GREY)
        axes.scatter(
            panel_points["effect"],
            panel_points["height"],
            5,
            colours,
            linewidths=0,
            rasterized=True,
        )
        half_width = np.abs(axes.get_xlim()).max()
        axes.set(
            title=title, xlim=(-half_width, half_width), xlabel="Effect (log2)", ylabel="-log10 p"
        )
        _label_genes(axes, panel_points[panel_points["gene"] != ""])
    colour_note = "Coloured features pass markers.max_adjusted_p and markers.min_effect."
    return Plot(figure, f"{caption} {colour_note}")


def _label_genes(axes: Axes, genes: pd.DataFrame) -> None:
    """Label `genes` in the right margin, as near their points' y as spacing allows."""
    if genes.empty:
        return
    axes.scatter(genes["effect"], genes["height"], 22, "none", edgecolors="black", linewidths=0.8)
    top = axes.get_ylim()[1]
    gap, height = top * min(0.07, 0.9 / len(genes)), -np.inf
    for index, point in enumerate(genes.sort_values("height").to_dict("records")):
        height = min(max(point["height"], height + gap), top - gap * (len(genes) - index))
        point_position, label_position = (point["effect"], point["height"]), (1.03, height)
        axes.annotate(
            point["gene"],
            point_position,
            label_position,
            "data",
            LABEL_COORDINATES,
            LEADER_LINE_STYLE,
            size=7,
            va="center",
        )


def is_significant(table: pd.DataFrame, thresholds: MarkersSettings) -> pd.Series:
    significant = table["adjusted_p"] < thresholds["max_adjusted_p"]
    return significant & (table["effect"].abs() >= thresholds["min_effect"])
