"""Locus plots: a gene's peak accessibility and expression, by pseudotime or cluster."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from epiweave.regulation.potential.accessibility import Accessibility
from epiweave.regulation.potential.loci import compute_peak_centres
from epiweave.regulation.potential.predictions import average_pools_by_group
from epiweave.report.page.elements import Plot
from epiweave.report.plots import panels as plots

MAX_PSEUDOTIME_BINS = 30
CELLS_PER_BIN = 25
MAX_PEAKS = 24
MAX_LOG2_FOLD_CHANGE = 2


def plot_locus(counts: pd.Series, models: AnnData, cells: AnnData) -> Plot:
    """Plot the gene `counts.name`. `counts` is indexed by the cells of `models`."""
    row, sizes = models.var_names.get_loc(counts.name), models.obs["size"]
    counts = counts.astype(float)
    expression = pd.DataFrame({"counts": counts, "expected": sizes * counts.sum() / sizes.sum()})
    groups, axis_label = _group_cells(expression, cells)
    peaks, relative_accessibility = _compute_peak_contributions(row, models)
    log_rates = np.array([models.varm[key][row] for key in ("lite", "nite")])
    rates = average_pools_by_group(np.exp(log_rates), models, groups).set_axis(["LITE", "NITE"]).T
    sums = expression.groupby(groups, observed=True).sum()
    rates["Observed"] = sums["counts"] / sums["expected"]

    figure = Figure((plots.FIGURE_WIDTH, 4.8), layout="constrained")
    axes = figure.subplot_mosaic(
        [["locus", "key"], ["peaks", "rates"]], width_ratios=[2.4, 1], height_ratios=[1, 2.6]
    )
    _draw_locus(axes["locus"], peaks, models.var.iloc[row])
    top_peaks = peaks.nlargest(MAX_PEAKS, "contribution").sort_index()
    log_accessibility = np.log2(
        average_pools_by_group(relative_accessibility[top_peaks.index], models, groups)
    ).T
    _draw_peaks(
        axes["peaks"],
        log_accessibility.set_axis(top_peaks["kb"].map("{:+.1f}".format), axis=1),
        axis_label,
    )
    _draw_rates(axes["rates"], axes["key"], rates, is_ordered="trajectory" in cells.uns)
    caption = (
        f"{counts.name}. Top: each peak's fraction of the regulatory potential. Bottom: "
        "accessibility of the highest-weighted peaks (left) and expression in the same cells "
        "(right)."
    )
    return Plot(figure, caption)


def _group_cells(expression: pd.DataFrame, cells: AnnData) -> tuple[pd.Series, str]:
    """Group cells into equal-size pseudotime bins, or by cluster without a trajectory.

    The bins lie on the path with the gene's highest expression. Also return the axis label.
    """
    if "trajectory" not in cells.uns:
        return cells.obs["cluster"], "Cluster"
    paths, branches = cells.uns["trajectory"]["paths"], cells.obs["branch"]
    on_path = {fate: branches.isin(paths.index[path_mask]) for fate, path_mask in paths.items()}
    levels = pd.DataFrame({fate: expression[mask].sum() for fate, mask in on_path.items()}).T
    fate = (levels["counts"] / levels["expected"]).idxmax()
    times = cells.obs["pseudotime"].where(on_path[fate])
    bin_count = np.clip(times.count() // CELLS_PER_BIN, 1, MAX_PSEUDOTIME_BINS)
    bins = pd.qcut(times.rank(method="first"), bin_count, labels=False)
    return times.groupby(bins).transform(
        "median"
    ), f"Pseudotime to {plots.truncate_labels([fate])[0]}"


def _compute_peak_contributions(row: int, models: AnnData) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the gene's peaks in strand order, and their accessibility / mean by pool."""
    gene, weights = models.var.iloc[row], models.varm["weights"][row]
    accessibility = Accessibility(**models.uns["accessibility"])
    centres = compute_peak_centres(models.uns["peaks"].iloc[weights.indices])["start"].to_numpy()
    distances = (centres - gene["tss"]) * (-1 if gene["strand"] == "-" else 1)
    order = np.argsort(distances)
    peaks, means = weights.indices[order], accessibility.means[weights.indices[order]]
    table = pd.DataFrame(
        {"kb": distances[order] / 1000, "contribution": weights.data[order] * means}
    )
    return table, accessibility.predict_peaks(peaks) / means[:, None]


def _draw_locus(axes: Axes, peaks: pd.DataFrame, gene: pd.Series) -> None:
    half_width = max(peaks.nlargest(MAX_PEAKS, "contribution")["kb"].abs().max(), 5) * 1.05
    axes.axvline(0, color=plots.GREY)
    axes.vlines(peaks["kb"], 0, peaks["contribution"], color=plots.BLUE, linewidth=1)
    axes.scatter(peaks["kb"], peaks["contribution"], s=10, color=plots.BLUE, zorder=3)
    axes.set(
        xlim=(-half_width, half_width),
        ylabel="Fraction",
        xlabel="Distance from TSS (kb); upstream is left",
    )
    axes.set_title(f"{gene.name}, {gene['chrom']}:{gene['tss'] + 1:,} ({gene['strand']})")


def _draw_peaks(axes: Axes, relative_accessibility: pd.DataFrame, axis_label: str) -> None:
    names = [
        f"{name:.2f}" if isinstance(name, float) else name for name in relative_accessibility.index
    ]
    limits = (-MAX_LOG2_FOLD_CHANGE, MAX_LOG2_FOLD_CHANGE)
    plots.draw_heatmap(
        axes, relative_accessibility.set_axis(names), "log2(accessibility / mean)", "RdBu_r", limits
    )
    for label in axes.get_yticklabels()[1::2] if len(names) > 16 else []:
        label.set_visible(False)
    axes.set(ylabel=axis_label, xlabel="Peak distance from TSS (kb)")


def _draw_rates(axes: Axes, legend_axes: Axes, rates: pd.DataFrame, *, is_ordered: bool) -> None:
    rows = np.arange(len(rates))
    axes.barh(rows, rates["Observed"], color=plots.GREY, label="Observed")
    for model, colour in {"LITE": plots.BLUE, "NITE": plots.RED}.items():
        style = "-" if is_ordered else "o"
        axes.plot(rates[model], rows, style, color=colour, markersize=4, label=f"{model} model")
    axes.set(ylim=(len(rows) - 0.5, -0.5), yticks=[], xlabel="Expression / mean")
    legend_axes.legend(*axes.get_legend_handles_labels(), loc="lower left")
    legend_axes.set_axis_off()
