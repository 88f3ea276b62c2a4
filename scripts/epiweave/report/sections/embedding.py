"""Report section on feature filtering and the embedding's components."""

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.io.results.provenance import parse_step_settings
from epiweave.report.formatting import format_column_name
from epiweave.report.page.elements import Plot, Section
from epiweave.report.plots import panels as plots


def build_embedding_section(space: AnnData) -> Section:
    return Section("Embedding", [_plot_feature_coverage(space), _plot_components(space)])


def _plot_feature_coverage(space: AnnData) -> Plot:
    figure, (cell_axes, feature_axes) = plots.create_panels(2, 3, 2.6)
    n_features = space.obs["n_features"].to_numpy()
    plots.draw_histogram(cell_axes, n_features, np.empty(0), "Retained features per cell", log=True)
    all_histogram = space.uns["feature_coverage"]  # feature count by number of cells
    kept_histogram = np.bincount(space.var["n_cells"], minlength=len(all_histogram))
    weights = (
        kept_histogram[kept_histogram > 0],
        (all_histogram - kept_histogram)[all_histogram > 0],
    )
    kept_cell_counts, all_cell_counts = (
        np.flatnonzero(kept_histogram),
        np.flatnonzero(all_histogram),
    )
    label = "Cells per feature"
    plots.draw_histogram(
        feature_axes, kept_cell_counts, all_cell_counts, label, log=True, weights=weights
    )
    cell_axes.set_ylabel("Cells")
    feature_axes.set_ylabel("Features")
    caption = f"{space.n_vars:,} of {all_histogram.sum():,} features (blue) passed the filters."
    return Plot(figure, caption)


def _plot_components(space: AnnData) -> Plot:
    components, retained_count = space.uns["components"], space.obsm["X_embedding"].shape[1]
    figure, (scree_axes, correlation_axes) = plots.create_panels(2, 2, 2.9)
    variance_percent = 100 * components["spectrum"]["variance_share"].to_numpy()
    component_numbers = np.arange(1, len(variance_percent) + 1)
    scree_axes.scatter(
        component_numbers,
        variance_percent,
        s=14,
        c=np.where(component_numbers <= retained_count, plots.BLUE, plots.GREY),
    )
    scree_axes.set(xlabel="Component", ylabel="Variance explained (%)")
    correlations = (
        components["correlations"].iloc[: max(retained_count, 10)].T.rename(format_column_name)
    )
    correlations.columns = pd.RangeIndex(1, correlations.shape[1] + 1)
    plots.draw_heatmap(correlation_axes, correlations, "Correlation", "Oranges", (0, 1))
    correlation_axes.set_xlabel("Component")
    settings = parse_step_settings(space.uns)["embed"]
    removed = ", ".join(["depth"] * settings["remove_depth"] + settings["covariates"]) or "none"
    caption = (
        f"Variance explained by each component ({settings['method']}) and its correlation with "
        f"covariates, before regression. Covariates regressed out: {removed}. Components "
        f"retained: {retained_count}."
    )
    return Plot(figure, caption)
