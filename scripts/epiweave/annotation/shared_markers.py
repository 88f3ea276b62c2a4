"""Comparison of marker genes across assays, for matched clusters."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from epiweave.annotation.gene_signal import UNKNOWN
from epiweave.assays.protocol import Assay

ANY_CLUSTER = "any cluster"
_MARKER_COLUMNS = ["cluster", "feature", "effect", "adjusted_p"]


def tabulate_shared_markers(
    markers: Mapping[str, pd.DataFrame],
    cells: Mapping[str, pd.DataFrame],
    assays: Mapping[str, Assay],
    max_distance: int,
) -> pd.DataFrame:
    """Tabulate each assay's top marker near each gene, with one row per group and gene."""
    groups, columns = match_clusters(cells), {}
    display_names: dict[str, str] = {}
    for assay, table in markers.items():
        nearby_genes = table["nearest_gene"].where(table["gene_distance"] <= max_distance)
        genes = table["feature"] if assays[assay].has_gene_features else nearby_genes
        genes = genes.dropna().astype(str)
        display_names |= dict(zip(genes.str.upper(), genes, strict=True))
        rows = table.loc[genes.index].assign(gene=genes.str.upper()).merge(groups[assay])
        rows = rows.iloc[np.argsort(-rows["score"].abs().to_numpy(), kind="stable")]
        top_markers = rows.drop_duplicates(["group", "gene"]).set_index(["group", "gene"])
        columns[assay] = top_markers[_MARKER_COLUMNS].add_prefix(f"{assay}_")
    joined = pd.concat(columns.values(), axis=1).reset_index()
    is_marker = joined[[f"{assay}_feature" for assay in markers]].notna().to_numpy()
    assay_names = np.array(list(markers))
    joined.insert(2, "differential_in", [" + ".join(assay_names[row]) for row in is_marker])
    joined["gene"] = joined["gene"].map(display_names)
    return joined.iloc[np.argsort(-is_marker.sum(axis=1), kind="stable")]


def match_clusters(cells: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Map each assay's `cluster` to a cross-assay `group`.

    Clusters are matched by shared cells, or else by name, or else pooled into one group.
    """
    reference_assay = next(iter(cells))
    shared_names = set.intersection(*(set(obs.get("cluster_name", [])) for obs in cells.values()))
    if all(obs.index.isin(cells[reference_assay].index).any() for obs in cells.values()):
        pairs = {
            assay: _match_by_cells(obs, cells[reference_assay], reference_assay)
            for assay, obs in cells.items()
        }
    elif shared_names - {UNKNOWN}:
        pairs = {assay: _match_by_name(obs) for assay, obs in cells.items()}
    else:
        pairs = {
            assay: [(cluster, ANY_CLUSTER) for cluster in obs["cluster"].unique()]
            for assay, obs in cells.items()
        }
    return {
        assay: _add_unmatched_clusters(pairs[assay], obs, assay) for assay, obs in cells.items()
    }


def _match_by_cells(
    cells: pd.DataFrame, reference_cells: pd.DataFrame, assay: str
) -> list[tuple[str, str]]:
    """Match two clusters if their overlap exceeds half of the smaller one."""
    shared_cells = cells.index.intersection(reference_cells.index)
    overlap = pd.crosstab(
        *(np.asarray(obs["cluster"][shared_cells]) for obs in (cells, reference_cells))
    )
    min_sizes = np.minimum.outer(*(overlap.sum(axis=axis).to_numpy() for axis in (1, 0)))
    pairs = np.argwhere(overlap.to_numpy() > min_sizes / 2)
    return [(overlap.index[row], f"{assay} {overlap.columns[column]}") for row, column in pairs]


def _match_by_name(cells: pd.DataFrame) -> list[tuple[str, str]]:
    names = cells[["cluster", "cluster_name"]].drop_duplicates().to_numpy()
    return [(cluster, name) for cluster, name in names if name != UNKNOWN]


def _add_unmatched_clusters(
    pairs: list[tuple[str, str]], cells: pd.DataFrame, assay: str
) -> pd.DataFrame:
    """Give each unmatched cluster a separate group."""
    matched = {cluster for cluster, _ in pairs}
    unmatched = [
        (name, f"{assay} {name}") for name in cells["cluster"].unique() if name not in matched
    ]
    return pd.DataFrame(pairs + unmatched, columns=["cluster", "group"], dtype=object)
