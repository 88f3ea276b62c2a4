"""Compare an assay's feature spaces with each other and with the known labels."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.clustering.scores import compute_mean_silhouette
from epiweave.report.formatting import format_count, format_list
from epiweave.report.page.cell_sampling import subsample_cells
from epiweave.report.page.elements import Plot, Section, Table
from epiweave.report.plots import panels as plots

MIN_SPACE_ARI = 0.25


def build_spaces_section(spaces: Mapping[str, AnnData], labels: pd.Series | None = None) -> Section:
    """Build the section. `labels` has the known labels, indexed by cell."""
    main = next(iter(spaces.values())).obs["cluster"]
    figure, panels = plots.create_panels(len(spaces), 3, 3.4)
    for (name, space), axes in zip(spaces.items(), panels, strict=True):
        plots.scatter_cells(
            axes, space.obsm["X_umap"], main.reindex(space.obs_names), name, label_groups=True
        )
    table = pd.DataFrame([_score_space(name, spaces, labels) for name in spaces])
    caption = (
        "A higher silhouette width means better-separated groups; an ARI of 1 means identical "
        "partitions. NA is undefined: the silhouette of a single group, or the ARI of two "
        "single-group partitions."
    )
    figure_caption = "Each space's UMAP, coloured by the clusters of the main space."
    return Section("Feature spaces", [Plot(figure, figure_caption), Table(table, caption)])


def generate_space_warnings(
    assay: str, spaces: Mapping[str, AnnData], has_final_markers: bool = False
) -> Iterator[str]:
    """Warn if the spaces disagree, or if the main clusters have no markers in any matrix."""
    (main_name, main), *others = spaces.items()
    clusters = format_count(main.obs["cluster"].nunique(), "cluster")
    if main.uns["marker_effects"].empty and not has_final_markers:
        yield (
            f"The main {assay} space, {main_name}, gives {clusters} and no markers. If you expect "
            "several cell types, check the cells' depth and try other features."
        )
    disagreements = [
        f"{name} ({format_count(space.obs['cluster'].nunique(), 'cluster')}, ARI {ari:z.2f})"
        for name, space in others
        if (ari := _compute_ari(main.obs["cluster"], space.obs["cluster"])) < MIN_SPACE_ARI
    ]
    if disagreements:
        yield (
            f"The {assay} feature spaces disagree: {main_name} ({clusters}) differs from "
            f"{format_list(disagreements)}. Compare them under Feature spaces, and list the best "
            f"first in {assay}.spaces."
        )


def _score_space(
    name: str, spaces: Mapping[str, AnnData], labels: pd.Series | None
) -> dict[str, str | float]:
    space = spaces[name]
    clusters = space.obs["cluster"]
    scores: dict[str, str | float] = {
        "Space": name,
        "Features": space.n_vars,
        "Components": space.obsm["X_embedding"].shape[1],
        "Clusters": clusters.nunique(),
        "Silhouette": _compute_silhouette(space, clusters),
    }
    if labels is not None:
        scores["Silhouette on labels"] = _compute_silhouette(space, labels)
        scores["ARI on labels"] = _compute_ari(clusters, labels)
    return scores | {
        f"ARI with {other}": _compute_ari(clusters, spaces[other].obs["cluster"])
        for other in spaces
    }


def _compute_silhouette(space: AnnData, groups: pd.Series) -> float:
    """Compute the mean silhouette on a subsample of labelled cells; NaN if under 2 groups."""
    codes = pd.factorize(groups.reindex(space.obs_names))[0]
    if codes.max() < 1:
        return np.nan
    rows = np.flatnonzero(codes >= 0)
    rows = rows[subsample_cells(np.zeros(len(rows)), plots.MAX_SCATTER_POINTS)]
    return compute_mean_silhouette(space.obsm["X_embedding"][rows], pd.factorize(codes[rows])[0])


def _compute_ari(first: pd.Series, second: pd.Series) -> float:
    """Compute the ARI on cells labelled in both series; NaN if neither has 2 groups."""
    from sklearn.metrics import adjusted_rand_score

    paired_labels = pd.DataFrame({"first": first, "second": second}).dropna()
    if paired_labels.nunique().max() < 2:
        return np.nan
    return adjusted_rand_score(*(pd.factorize(column)[0] for _, column in paired_labels.items()))
