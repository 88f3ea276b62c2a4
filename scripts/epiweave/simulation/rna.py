"""Simulation of droplet RNA counts with cell types, doublets, ambient RNA and programmes."""

from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.numerics.parallel import split_into_blocks
from epiweave.numerics.row_blocks import stack_rows
from epiweave.simulation.barcodes import generate_barcodes

CYCLE_GENES = 120
MODULE_GENES = 30
DISPERSION = 0.1


def simulate_expression(
    type_proportions: Sequence[float],
    n_cells: int,
    n_genes: int,
    seed: int,
    *,
    median_depth: int = 4_000,
    doublet_rate: float = 0.0,
    n_empty: int = 0,
    cycle: float = 0.0,
    module: float = 0.0,
) -> AnnData:
    """Simulate negative-binomial counts. Types n and n + 4 belong to the same lineage.

    `cycle` is the log amplitude of the genes named Cycle, which peak at evenly spaced phases.
    `module` is the log SD of an independent latent factor of the genes named Module.
    """
    rng = np.random.default_rng(seed)
    names, baseline = _simulate_genes(n_genes, rng)
    profiles = _simulate_type_profiles(names, baseline, len(type_proportions), rng)
    cells = _simulate_cells(type_proportions, n_cells, median_depth, doublet_rate, rng)
    peak_phases = np.linspace(0, 2 * np.pi, CYCLE_GENES, endpoint=False)

    def sample_counts(block: pd.DataFrame) -> csr_matrix:
        rates = (profiles[block["type"]] + profiles[block["partner"]]) / 2
        phase, activity = (block[[name]].to_numpy() for name in ("phase", "activity"))
        rates[:, names.str.startswith("Cycle")] *= np.exp(cycle * np.cos(phase - peak_phases))
        rates[:, names.str.startswith("Module")] *= np.exp(module * activity)
        rates *= rng.gamma(1 / DISPERSION, DISPERSION, rates.shape)
        return csr_matrix(rng.poisson(rates * block[["size"]].to_numpy()).astype(np.uint16))

    count_blocks = [sample_counts(cells.iloc[rows]) for rows in split_into_blocks(n_cells, 500)]
    count_blocks += (
        [_simulate_empty_droplets(profiles.mean(axis=0), n_empty, rng)] if n_empty else []
    )
    cells = cells.reindex(range(n_cells + n_empty)).fillna({"planted": "empty"})
    barcodes = generate_barcodes(len(cells), rng)
    return AnnData(stack_rows(count_blocks), cells.set_axis(barcodes), pd.DataFrame(index=names))


def write_10x_h5(data: AnnData, path: Path) -> None:
    """Write `data` in Cell Ranger 3's HDF5 format."""
    features = {
        "name": data.var_names,
        "id": [f"ENSG{number:011}" for number in range(data.n_vars)],
        "feature_type": data.var.get("feature_type", ["Gene Expression"] * data.n_vars),
        "genome": ["simulated"] * data.n_vars,
    }
    arrays = {
        "data": data.X.data.astype(np.int32),
        "indices": data.X.indices.astype(np.int64),
        "indptr": data.X.indptr.astype(np.int64),
        "shape": np.array(data.shape[::-1], np.int32),
        "barcodes": np.array(list(data.obs_names), "S"),
        **{f"features/{key}": np.array(list(text), "S") for key, text in features.items()},
    }
    with h5py.File(path, "w") as file:
        for key, array in arrays.items():
            file.create_dataset(f"matrix/{key}", data=array, compression="gzip", shuffle=True)


def _simulate_genes(n_genes: int, rng: np.random.Generator) -> tuple[pd.Index, np.ndarray]:
    """Return gene names, and each gene's fraction of a cell's counts."""
    gene_classes = {"MT-": (13, 0.04), "RPL": (40, 0.15), "Cycle": (CYCLE_GENES, 0.04)}
    gene_classes["Module"] = (MODULE_GENES, 0.01)
    gene_classes["Gene"] = (n_genes - sum(count for count, _ in gene_classes.values()), 0.76)
    names, fractions = [], []
    for prefix, (count, fraction) in gene_classes.items():
        weights = rng.lognormal(0, 1.8 if prefix == "Gene" else 0.5, count)
        names += [f"{prefix}{index + 1}" for index in range(count)]
        fractions.append(fraction * weights / weights.sum())
    return pd.Index(names, dtype=object), np.concatenate(fractions)


def _simulate_type_profiles(
    names: pd.Index, baseline: np.ndarray, n_types: int, rng: np.random.Generator
) -> np.ndarray:
    """Scale 8% of the genes named Gene by 0.2 or 4 per lineage, and a further 2% per type."""

    def sample_fold_changes(fraction: float) -> np.ndarray:
        is_changed = names.str.startswith("Gene") & (rng.random(len(baseline)) < fraction)
        return np.where(is_changed, rng.choice([0.2, 4.0], len(baseline)), 1.0)

    lineages = [sample_fold_changes(0.08) for _ in range(4)]
    return np.array(
        [baseline * lineages[n % 4] * sample_fold_changes(0.02) for n in range(n_types)]
    )


def _simulate_cells(
    type_proportions: Sequence[float],
    n_cells: int,
    depth: int,
    doublet_rate: float,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Simulate cell metadata. `size` is the true size factor; a singlet's `partner` is its type."""
    first, second = rng.choice(
        len(type_proportions), (2, n_cells), p=np.divide(type_proportions, sum(type_proportions))
    )
    is_doublet = rng.random(n_cells) < doublet_rate
    sizes = rng.lognormal(np.log(depth), 0.45, (2, n_cells))
    columns = {
        "planted": np.where(is_doublet, "doublet", [f"type {n + 1}" for n in first]),
        "type": first,
        "partner": np.where(is_doublet, second, first),
        "size": sizes[0] + sizes[1] * is_doublet,
        "phase": rng.uniform(0, 2 * np.pi, n_cells),
        "activity": rng.standard_normal(n_cells),
    }
    return pd.DataFrame(columns)


def _simulate_empty_droplets(
    profile: np.ndarray, count: int, rng: np.random.Generator
) -> csr_matrix:
    droplets = np.repeat(np.arange(count), rng.lognormal(np.log(30), 0.7, count).astype(int))
    genes = rng.choice(len(profile), len(droplets), p=profile / profile.sum())
    return csr_matrix((np.ones(len(genes), np.uint16), (droplets, genes)), (count, len(profile)))
