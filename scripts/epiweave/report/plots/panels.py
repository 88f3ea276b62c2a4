"""The Matplotlib style and plotting primitives used by all report figures."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator, NullLocator

from epiweave.report.page.cell_sampling import subsample_cells
from epiweave.report.plots.palette import COLOURS as COLOURS
from epiweave.report.plots.palette import GREY as GREY
from epiweave.report.plots.palette import assign_group_colours
from epiweave.report.plots.palette import get_palette_colour as get_palette_colour

BLUE, RED = COLOURS[0], COLOURS[5]
# For NaN in heat maps, whose colour maps put white at 0.
MISSING_COLOUR = "0.6"
MAX_SCATTER_POINTS = 20_000
FIGURE_WIDTH = 10.5
MAX_LEGEND_ENTRIES = 40
LEGEND_ROWS = 20
LABEL_BOX = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": "none", "alpha": 0.55}
STYLE = {
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "figure.constrained_layout.w_pad": 0.09,
    "figure.constrained_layout.h_pad": 0.07,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # automatic title placement measures every tick label again
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "epiweave",
    "text.parse_math": False,
}


def apply_plot_style() -> None:
    mpl.rcParams.update(STYLE)  # type: ignore[arg-type]


def create_panels(
    panel_count: int, panels_per_row: int, height: float
) -> tuple[Figure, list[Axes]]:
    """Create a figure of equal-size panels, whose size is the same in an incomplete row."""
    n_rows, n_columns = -(-panel_count // panels_per_row), min(panel_count, panels_per_row)
    figure = Figure(
        (FIGURE_WIDTH * n_columns / panels_per_row, height * n_rows), layout="constrained"
    )
    return figure, [
        figure.add_subplot(n_rows, n_columns, index + 1) for index in range(panel_count)
    ]


def draw_histogram(
    axes: Axes,
    kept: np.ndarray,
    dropped: np.ndarray,
    label: str,
    *,
    log: bool = False,
    weights: tuple[np.ndarray, np.ndarray] | None = None,
) -> None:
    """Draw a stacked histogram of `kept` (blue) and `dropped` (grey) values.

    With `log`, both axes are logarithmic if the values span a factor of at least 100.
    """
    values = np.concatenate([kept, dropped]).astype(float)
    values = values[np.isfinite(values) & ((values > 0) | (not log))]
    if log and len(values) and values.max() >= 100 * values.min():
        edges = np.unique(np.geomspace(values.min(), values.max() + 1, 60).round())
        set_log_scale(axes, "x")
        set_log_scale(axes, "y")
    else:
        edges = np.histogram_bin_edges(values, 45)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=True))
    kept_counts, dropped_counts = (
        np.histogram(subset, edges, weights=weight)[0]
        for subset, weight in zip((kept, dropped), weights or (None, None), strict=True)
    )
    axes.stairs(kept_counts + dropped_counts, edges, fill=True, color=GREY)
    axes.stairs(kept_counts, edges, fill=True, color=BLUE)
    axes.set_xlabel(label)


def set_log_scale(axes: Axes, axis_name: str) -> None:
    """Set a log scale with tick labels such as 10k.

    Matplotlib's default labels use mathtext, which `STYLE` disables.
    """
    axes.set(**{f"{axis_name}scale": "log"})
    axis = axes.xaxis if axis_name == "x" else axes.yaxis
    axis.set_major_formatter(lambda x, _: EngFormatter(sep="")(x) if x >= 1_000 else f"{x:g}")
    axis.set_minor_locator(NullLocator())


def scatter_cells(
    axes: Axes,
    layout: np.ndarray,
    values: pd.Series,
    title: str,
    *,
    label_groups: bool = False,
    limits: tuple[float, float] | None = None,
) -> None:
    """Draw cells coloured by categorical or numeric `values`.

    `label_groups` writes each category's name on its points instead of in a legend. Without
    `limits`, the numeric colour scale spans the 1st to 99th percentile.
    """
    groups = None if values.dtype.kind in "iuf" else pd.Categorical(values)
    rows = subsample_cells(
        np.zeros(len(layout)) if groups is None else groups.codes, MAX_SCATTER_POINTS
    )
    rows = np.random.default_rng(0).permutation(rows)  # avoid overplotting by sample
    if groups is None:
        _scatter_continuous(
            axes, layout[rows], values.to_numpy(float, na_value=np.nan)[rows], limits
        )
    else:
        _scatter_categorical(axes, layout[rows], groups[rows], label_groups)
    if len(rows) < len(layout):
        note = f"{len(rows):,} of {len(layout):,} cells"
        axes.text(0, 0, note, transform=axes.transAxes, va="top", size=7, color="0.4")
    draw_frame(axes, title)


def _scatter_continuous(
    axes: Axes, coordinates: np.ndarray, values: np.ndarray, limits: tuple[float, float] | None
) -> None:
    (x, y), is_finite, point_style = (
        coordinates.T,
        np.isfinite(values),
        _build_point_style(len(values)),
    )
    low, high = limits or (
        np.quantile(values[is_finite], [0.01, 0.99]) if is_finite.any() else (0, 1)
    )
    if not is_finite.all():
        axes.scatter(x[~is_finite], y[~is_finite], color=GREY, **point_style)
    collection = axes.scatter(
        x[is_finite], y[is_finite], c=values[is_finite], vmin=low, vmax=high, **point_style
    )
    add_colour_bar(axes, collection, shrink=0.6, aspect=25)


def _scatter_categorical(
    axes: Axes, coordinates: np.ndarray, groups: pd.Categorical, label_groups: bool
) -> None:
    codes, colours = groups.codes, assign_group_colours(groups.categories)
    point_colours = mpl.colors.to_rgba_array([*colours, GREY])[codes]
    axes.scatter(
        coordinates[:, 0], coordinates[:, 1], c=point_colours, **_build_point_style(len(codes))
    )
    used_codes = np.unique(codes[codes >= 0])
    if label_groups:
        for code, name in zip(
            used_codes, truncate_labels(groups.categories[used_codes]), strict=True
        ):
            group_points = coordinates[codes == code]  # the median may lie in a gap
            x, y = group_points[
                np.square(group_points - np.median(group_points, axis=0)).sum(axis=1).argmin()
            ]
            axes.text(x, y, name, ha="center", va="center", weight="bold", bbox=LABEL_BOX)
    else:
        add_legend(axes, groups.categories[used_codes], [colours[code] for code in used_codes])


def _build_point_style(point_count: int) -> dict[str, Any]:
    return {"s": float(np.clip(12_000 / point_count, 1, 14)), "linewidths": 0, "rasterized": True}


def draw_frame(axes: Axes, title: str) -> None:
    """Replace the axes with a plain border, for layouts with arbitrary coordinates."""
    axes.set_title(title)
    axes.set_axis_off()
    axes.autoscale_view()  # without ticks, the layout engine does not trigger autoscaling
    outline = Rectangle((0, 0), 1, 1, fill=False, ec=GREY, lw=0.7, transform=axes.transAxes)
    axes.add_artist(outline).set_clip_on(False)


def add_colour_bar(axes: Axes, mappable: ScalarMappable, label: str = "", **options: Any) -> None:
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10])
    bar = axes.figure.colorbar(mappable, ax=axes, label=label, ticks=ticks, **options)
    bar.outline.set_visible(False)


def add_legend(axes: Axes, names: Sequence[object] | pd.Index, colours: Sequence[str] = ()) -> None:
    if 0 < len(names) <= MAX_LEGEND_ENTRIES:
        handles = [
            Line2D([], [], marker="o", ls="", color=c)
            for c in colours or assign_group_colours(names)
        ]
        font_options = {"fontsize": 7, "labelspacing": 0.2} if len(names) > 12 else {"fontsize": 8}
        axes.legend(
            handles,
            truncate_labels(names),
            loc="center left",
            bbox_to_anchor=(1, 0.5),
            handletextpad=0,
            columnspacing=0.3,
            ncols=-(-len(names) // LEGEND_ROWS),
            **font_options,
        )


def draw_heatmap(
    axes: Axes, table: pd.DataFrame, label: str, colour_map_name: str, limits: tuple[float, float]
) -> None:
    low, high = limits
    colour_map = mpl.colormaps[colour_map_name].with_extremes(bad=MISSING_COLOUR)
    # Without interpolation the SVG stores one pixel per value, and the browser scales it.
    image = axes.imshow(
        table.to_numpy(float), colour_map, vmin=low, vmax=high, aspect="auto", interpolation="none"
    )
    axes.set_yticks(range(len(table)), truncate_labels(table.index))
    if isinstance(table.columns, pd.RangeIndex):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.xaxis.set_major_formatter(
            FuncFormatter(lambda value, _: f"{value + table.columns[0]:g}")
        )
    else:
        names = truncate_labels(table.columns)
        axes.set_xticks(
            range(len(names)), names, rotation=90 * (max(map(len, names)) > 3), fontsize=8
        )
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    add_colour_bar(axes, image, label, aspect=15, pad=0.02)


def sort_rows_diagonally(table: pd.DataFrame) -> pd.DataFrame:
    """Sort rows by the column index of their maximum."""
    return table.iloc[np.argsort(table.to_numpy().argmax(axis=1), kind="stable")]


def truncate_labels(names: Sequence[object] | pd.Index) -> list[str]:
    return [text if len(text) <= 28 else text[:27] + "…" for text in map(str, names)]
