"""Simulation of droplet scATAC fragments with cell types, doublets and empty droplets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pysam

from epiweave.simulation.barcodes import generate_barcodes
from epiweave.simulation.genome import SimulatedGenome, sample_positions

CELL_FRIP = 0.55
EMPTY_DROPLET_FRIP = 0.25
EMPTY = -1


@dataclass(frozen=True)
class PeakProfiles:
    """Peak centres, and the fraction of each cell type's in-peak fragments in each peak."""

    peaks: pd.DataFrame
    fractions: np.ndarray


def simulate_peak_profiles(
    genome: SimulatedGenome,
    lineages: list[int],
    n_distal: int,
    seed: int,
    *,
    lineage_fraction: float = 0.08,
    type_fraction: float = 0.015,
) -> PeakProfiles:
    """Simulate peaks and their accessibility in each cell type.

    Each lineage scales `lineage_fraction` of the distal peaks by 0.15 or 5, and each type a further
    `type_fraction`.
    """
    rng = np.random.default_rng(seed)
    promoters = genome.genes[["chrom", "tss"]].rename(columns={"tss": "position"})
    peaks = pd.concat(
        [promoters, sample_positions(genome.lengths, n_distal, rng)], ignore_index=True
    )
    is_distal = np.arange(len(peaks)) >= len(promoters)
    baseline = rng.lognormal(0, 1, len(peaks)) * np.where(is_distal, 1, 5)

    def sample_fold_changes(fraction: float) -> np.ndarray:
        is_changed = is_distal & (rng.random(len(peaks)) < fraction)
        return np.where(is_changed, rng.choice([0.15, 5.0], len(peaks)), 1.0)

    lineage_fold_changes = [sample_fold_changes(lineage_fraction) for _ in range(max(lineages) + 1)]
    weights = np.array(
        [
            baseline * lineage_fold_changes[lineage] * sample_fold_changes(type_fraction)
            for lineage in lineages
        ]
    )
    return PeakProfiles(peaks, weights / weights.sum(axis=1, keepdims=True))


def simulate_nuclei(
    type_proportions: Sequence[float],
    n_cells: int,
    n_empty: int,
    median_depth: int,
    seed: int,
    *,
    doublet_rate: float = 0.05,
    depth_sigma: float = 0.55,
) -> pd.DataFrame:
    """Return one row per nucleus. A doublet's barcode occurs twice; empty droplets have type -1."""
    rng = np.random.default_rng(seed)
    barcodes, n_doublets = generate_barcodes(n_cells + n_empty, rng), round(n_cells * doublet_rate)
    n_nuclei = n_cells + n_doublets
    types = rng.choice(
        len(type_proportions), n_nuclei, p=np.divide(type_proportions, sum(type_proportions))
    )
    depths = rng.lognormal(np.log(median_depth), depth_sigma, n_nuclei)
    return pd.DataFrame(
        {
            "barcode": np.concatenate([barcodes[:n_doublets], barcodes]),
            "type": np.concatenate([types, np.full(n_empty, EMPTY)]),
            "depth": np.concatenate([depths, rng.lognormal(np.log(26), 0.55, n_empty)]),
        }
    )


def build_true_labels(nuclei: pd.DataFrame) -> pd.Series:
    cells = nuclei[nuclei["type"] != EMPTY].set_index("barcode")["type"]
    labels = ("type " + (cells + 1).astype(str)).mask(cells.index.duplicated(False), "doublet")
    return labels[~labels.index.duplicated()].rename("planted")


def open_bgzip_writer(path: Path) -> IO[bytes]:
    return pysam.BGZFile(str(path), "wb", index=None)  # type: ignore[return-value]


def write_fragments(
    path: Path,
    genome: SimulatedGenome,
    peak_profiles: PeakProfiles,
    nuclei: pd.DataFrame,
    seed: int,
    writer: Callable[[Path], IO[bytes]] = open_bgzip_writer,
) -> None:
    """Write a file sorted by position, as Cell Ranger does."""
    rng = np.random.default_rng(seed)
    barcodes = pa.array(nuclei["barcode"].tolist())
    write_options = pyarrow.csv.WriteOptions(
        include_header=False, delimiter="\t", quoting_style="none"
    )
    with writer(path) as output:
        for chrom, length in genome.lengths.items():
            nucleus_indices, centre = _sample_fragment_centres(
                chrom, genome, peak_profiles, nuclei, rng
            )
            size = _sample_fragment_sizes(len(nucleus_indices), rng)
            start = np.clip(centre - size // 2, 0, length - size)
            order = np.argsort(start, kind="stable")
            table = pa.table(
                {
                    "chrom": pa.repeat(chrom, len(order)),
                    "start": start[order],
                    "end": (start + size)[order],
                    "barcode": barcodes.take(nucleus_indices[order]),
                    "copies": rng.geometric(0.6, len(order)),
                }
            )
            text = pa.BufferOutputStream()
            pyarrow.csv.write_csv(table, text, write_options)
            output.write(text.getvalue().to_pybytes())


def _sample_fragment_centres(
    chrom: str,
    genome: SimulatedGenome,
    peak_profiles: PeakProfiles,
    nuclei: pd.DataFrame,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    types, depth = nuclei["type"].to_numpy(), nuclei["depth"].to_numpy()
    frip = np.where(types == EMPTY, EMPTY_DROPLET_FRIP, CELL_FRIP)
    length_fraction = genome.lengths[chrom] / sum(genome.lengths.values())
    background = rng.poisson(depth * (1 - frip) * length_fraction)
    nucleus_indices = [np.repeat(np.arange(len(nuclei)), background)]
    centres = [rng.integers(0, genome.lengths[chrom], background.sum())]
    is_on_contig = (peak_profiles.peaks["chrom"] == chrom).to_numpy()
    summits = peak_profiles.peaks["position"].to_numpy()[is_on_contig]
    for cell_type in np.unique(types) if len(summits) else []:
        fractions = (
            peak_profiles.fractions.mean(axis=0)
            if cell_type == EMPTY
            else peak_profiles.fractions[cell_type]
        )[is_on_contig]
        members = np.flatnonzero(types == cell_type)
        counts = rng.poisson(depth[members] * frip[members] * fractions.sum())
        sampled_summits = rng.choice(summits, counts.sum(), p=fractions / fractions.sum())
        nucleus_indices.append(np.repeat(members, counts))
        centres.append(sampled_summits + rng.normal(0, 60, len(sampled_summits)).astype(int))
    return np.concatenate(nucleus_indices), np.concatenate(centres)


def _sample_fragment_sizes(count: int, rng: np.random.Generator) -> np.ndarray:
    nucleosomes = rng.choice(3, count, p=[0.55, 0.33, 0.12])
    median, log_sd = np.array([70, 205, 390]), np.array([0.35, 0.16, 0.12])
    return rng.lognormal(np.log(median)[nucleosomes], log_sd[nucleosomes]).astype(int) + 1
