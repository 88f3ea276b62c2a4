"""Simulation of the demo's droplets: a branching lineage, doublets and empty droplets."""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.simulation.atac import EMPTY, PeakProfiles, simulate_nuclei, write_fragments
from epiweave.simulation.multiome.dataset import Multiome, simulate_multiome
from epiweave.simulation.rna import write_10x_h5

DOUBLET_RATE = 0.05
# Fragments are resampled from the tissue's counts, which must be deep to approximate rates.
DEPTH = 10
RNA_CAPTURE_RATE = 0.4


def simulate_demo_tissue(n_cells: int) -> Multiome:
    return simulate_multiome(
        round(n_cells * (1 + DOUBLET_RATE)), n_genes=300, depth=DEPTH, time_skew=3
    )


def simulate_droplets(cells: range, seed: int) -> pd.DataFrame:
    """Return one row per nucleus, whose `type` is its row index in the tissue."""
    n_cells = int(len(cells) / (1 + DOUBLET_RATE))
    nuclei = simulate_nuclei([1], n_cells, 3_000, 2_000, seed, doublet_rate=DOUBLET_RATE)
    is_cell = nuclei["type"] != EMPTY
    nuclei.loc[is_cell, "type"] = cells[: is_cell.sum()]
    return nuclei


def build_stage_labels(tissue: Multiome, nuclei: pd.DataFrame) -> pd.Series:
    rows = nuclei[nuclei["type"] != EMPTY].set_index("barcode")["type"]
    labels = tissue.rna.obs["planted"].iloc[rows].set_axis(rows.index)
    return labels.mask(rows.index.duplicated(False), "doublet")[~rows.index.duplicated()]


def write_accessibility(path: Path, tissue: Multiome, nuclei: pd.DataFrame, seed: int) -> None:
    peaks, counts = tissue.atac.var, tissue.atac.X.toarray()
    summits = peaks.assign(position=(peaks["start"] + peaks["end"]) // 2)
    peak_profiles = PeakProfiles(summits, counts / counts.sum(axis=1, keepdims=True))
    write_fragments(path, tissue.genome, peak_profiles, nuclei, seed)


def write_expression(path: Path, tissue: Multiome, nuclei: pd.DataFrame, seed: int) -> None:
    cells = nuclei[nuclei["type"] != EMPTY]
    counts = pd.DataFrame(tissue.rna.X[cells["type"].to_numpy()].toarray(), cells["barcode"])
    summed = counts.groupby(level=0).sum()
    captured = np.random.default_rng(seed).binomial(summed.to_numpy(int), RNA_CAPTURE_RATE)
    write_10x_h5(AnnData(csr_matrix(captured), summed[[]], tissue.rna.var[[]]), path)
