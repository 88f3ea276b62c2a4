"""Trajectory annotation of AnnData, under the keys that scanpy's plots expect."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix
from scipy.special import entr

from epiweave.errors import InputError
from epiweave.numerics.grouped_sums import compute_centroids
from epiweave.numerics.partitions import detect_communities
from epiweave.qc.metadata.columns import find_column, to_obs_name, to_string_labels
from epiweave.settings import TrajectorySettings
from epiweave.trajectory.endpoints import select_cells, select_trajectory_cells
from epiweave.trajectory.layout import compute_force_directed_layout
from epiweave.trajectory.paga import compute_paga_connectivities, compute_paga_positions
from epiweave.trajectory.tracing import Trajectory, infer_trajectory

MAX_PAGA_GROUPS = 500


def annotate_trajectory(
    data: AnnData, settings: TrajectorySettings, labels: str | None, rng: np.random.Generator
) -> tuple[AnnData, dict[str, int]]:
    """Return the trajectory annotation for all cells, and the counts of excluded cells.

    `labels` is used only to name the fates.
    """
    selected_rows = np.flatnonzero(select_trajectory_cells(data.obs, settings["keep"]))
    cells = data.obs.iloc[selected_rows]
    terminal_masks = {
        name: select_cells(cells, selector, f"trajectory.terminal_states.{name}")
        for name, selector in settings["terminal_states"].items()
    }
    is_root = select_cells(cells, settings["root"], "trajectory.root")
    trajectory = infer_trajectory(
        data.obsm["X_embedding"][selected_rows], is_root, terminal_masks, settings, rng
    )
    cells = cells.iloc[trajectory.cells]
    fates = _deduplicate_names(
        list(
            map(
                to_obs_name,
                list(terminal_masks)
                or _infer_fate_names(cells, trajectory.terminal_labels, labels),
            )
        )
    )
    removed = {
        "cells outside trajectory.keep, from the trajectory only": data.n_obs - len(selected_rows),
        "cells cut off from the root, from the trajectory only": len(selected_rows) - len(cells),
    }
    result = _build_annotation(trajectory, cells.index, fates, data.obs_names)
    result.uns["trajectory"]["n_cut_off"] = len(selected_rows) - len(cells)
    return result, removed


def add_paga_layout(
    annotation: AnnData, data: AnnData, column: str | None, rng: np.random.Generator
) -> AnnData:
    """Add PAGA of the graphs in `data`, and a force-directed layout initialised from it."""
    groups = _assign_paga_groups(data, column, rng)
    codes = groups.codes.astype(int)
    connectivity = compute_paga_connectivities(data.obsp["distances"], codes)
    initial_positions = compute_paga_positions(connectivity, rng)[codes]
    layout = compute_force_directed_layout(data.obsp["connectivities"], initial_positions, rng)
    paga = {"groups": "paga_group", "connectivities": csr_matrix(connectivity)}
    return AnnData(
        obs=annotation.obs.assign(paga_group=groups),
        obsm={**annotation.obsm, "X_draw_graph_fa": layout},
        uns={
            **annotation.uns,
            "paga": paga | {"pos": compute_centroids(layout, codes)},
            "paga_group_sizes": np.bincount(codes),
            "draw_graph": {"params": {"layout": "fa"}},
        },
    )


def _assign_paga_groups(
    data: AnnData, column: str | None, rng: np.random.Generator
) -> pd.Categorical:
    if column:
        values = data.obs[find_column(column, data.obs.columns, "trajectory.paga_groups")]
        groups = pd.Categorical(to_string_labels(values).mask(values.isna(), "none"))
        if len(groups.categories) > MAX_PAGA_GROUPS:
            cause = f"{column} has {len(groups.categories):,} distinct values"
            hint = f"Specify a column with at most {MAX_PAGA_GROUPS} groups"
            raise InputError("Setting trajectory.paga_groups", cause, hint)
        return groups
    codes = detect_communities(data.obsp["connectivities"], "leiden", 1.0, rng)
    return pd.Categorical.from_codes(codes, [f"g{n + 1}" for n in range(codes.max() + 1)])


def _build_annotation(
    trajectory: Trajectory, cells: pd.Index, fates: pd.Index, all_cells: pd.Index
) -> AnnData:
    tree = trajectory.tree
    branches = _deduplicate_names(
        ["trunk", *(" + ".join(fates[is_reachable]) for is_reachable in tree.fates[1:])]
    )
    columns = {
        "pseudotime": trajectory.pseudotime,
        "branch": pd.Categorical.from_codes(tree.branches, branches),
        "fate_entropy": entr(trajectory.fates).sum(axis=1),
    }
    probabilities = pd.DataFrame(trajectory.fates, cells, fates, np.float32)
    diffusion_components = pd.DataFrame(trajectory.diffusion.vectors, cells, dtype=np.float32)
    summary = {
        "root": cells[trajectory.root],
        "terminals": pd.DataFrame({"cell": cells[trajectory.terminals]}, fates),
        "branches": pd.DataFrame({"parent": tree.parents, "start": tree.starts}, branches),
        "paths": pd.DataFrame(tree.fates, branches, fates),
    }
    return AnnData(
        obs=pd.DataFrame(columns, cells).reindex(all_cells),
        obsm={
            "fate_probabilities": probabilities.reindex(all_cells),
            "X_diffmap": diffusion_components.reindex(all_cells).to_numpy(),
        },
        uns={"trajectory": summary, "diffmap_evals": trajectory.diffusion.eigenvalues},
    )


def _infer_fate_names(
    cells: pd.DataFrame, terminal_labels: np.ndarray, labels: str | None
) -> list[str]:
    """Name each terminal state after its modal label, or else its modal cluster."""
    names = "Cluster " + cells["cluster"].astype(str)
    if labels:
        reference_labels = cells[find_column(labels, cells.columns, "labels")]
        names = names.mask(reference_labels.notna(), to_string_labels(reference_labels))
    return [names[terminal_labels == fate].mode()[0] for fate in range(terminal_labels.max() + 1)]


def _deduplicate_names(names: list[str]) -> pd.Index:
    """Append a numeric suffix to duplicate names."""
    series = pd.Series(names, dtype=object)
    numbered = series + " (" + (series.groupby(series).cumcount() + 1).astype(str) + ")"
    return pd.Index(series.mask(series.duplicated(keep=False), numbered), dtype=object)
