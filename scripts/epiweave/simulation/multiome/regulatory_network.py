"""The regulatory network of a simulated multiome: genes, peaks, enhancers and binding.

A gene's `kind` determines its expression. A `local` gene depends on its promoter and enhancers. A
`primed` gene does too, but only once its fate's late programme is active, so accessibility precedes
expression. A `trans` gene depends on a programme that nearby peaks do not. A `constant` gene is
unregulated.
"""

import numpy as np
import pandas as pd

from epiweave.genome.intervals import name_by_position
from epiweave.simulation.genome import SimulatedGenome, sample_positions, simulate_genome
from epiweave.simulation.multiome.development import FACTORS, PROGRAMMES

GENE_KIND_PROPORTIONS = {"local": 0.5, "primed": 0.1, "trans": 0.2, "constant": 0.2}
CHROMOSOME_FRACTIONS = [0.35, 0.27, 0.22, 0.16]
BASES_PER_GENE = 150_000
DISTAL_PEAKS_PER_GENE = 14
PEAK_WIDTH = 500
MEDIAN_REGULATORY_RANGE = 40_000


def sample_genome(n_genes: int, rng: np.random.Generator) -> SimulatedGenome:
    """Sample a genome in which one gene is named after each transcription factor."""
    fractions = enumerate(CHROMOSOME_FRACTIONS, 1)
    lengths = {
        f"chr{number}": round(fraction * n_genes * BASES_PER_GENE) for number, fraction in fractions
    }
    genes = simulate_genome(lengths, n_genes, int(rng.integers(2**32))).genes
    names = dict(zip(rng.permutation(genes.index), FACTORS.values(), strict=False))
    return SimulatedGenome(lengths, genes.rename(names))


def sample_genes(
    genome: SimulatedGenome, rng: np.random.Generator, has_regulation: bool
) -> pd.DataFrame:
    genes = genome.genes.copy()
    kinds = rng.choice(
        list(GENE_KIND_PROPORTIONS), len(genes), p=list(GENE_KIND_PROPORTIONS.values())
    )
    is_factor = genes.index.isin(PROGRAMMES)
    genes["kind"] = np.where(is_factor, "local", kinds) if has_regulation else "constant"
    fate_factors = [factor for stage, factor in FACTORS.items() if stage.startswith("fate")]
    # The factors, which come first, have three times the targets of other programmes.
    weights = np.where(np.arange(len(PROGRAMMES)) < len(FACTORS), 3, 1)
    genes["programme"] = np.select(
        [is_factor, genes["kind"] == "constant", genes["kind"] == "primed"],
        [genes.index, "", rng.choice(fate_factors, len(genes))],
        rng.choice(PROGRAMMES, len(genes), p=weights / weights.sum()),
    )
    for side in ("upstream", "downstream"):
        regulatory_range = rng.lognormal(np.log(MEDIAN_REGULATORY_RANGE), 0.9, len(genes))
        genes[f"{side}_reach"] = regulatory_range.clip(4_000, 300_000)
    return genes


def sample_peaks(genome: SimulatedGenome, rng: np.random.Generator) -> pd.DataFrame:
    """Sample non-overlapping promoters and distal peaks. Half the distal peaks are near genes."""
    promoters = genome.genes[["chrom", "tss"]].rename(columns={"tss": "position"})
    n_per_class = DISTAL_PEAKS_PER_GENE * len(promoters) // 2
    proximal = promoters.iloc[rng.integers(len(promoters), size=n_per_class)]
    proximal = proximal.assign(
        position=proximal["position"] + rng.laplace(0, 30_000, n_per_class).astype(int)
    )
    uniform = sample_positions(genome.lengths, n_per_class, rng)
    peaks = pd.concat([promoters, proximal, uniform], ignore_index=True)
    peaks["is_promoter"] = peaks.index < len(promoters)
    max_position = peaks["chrom"].map(genome.lengths) - PEAK_WIDTH
    peaks = peaks[peaks["position"].between(PEAK_WIDTH, max_position)].sort_values(
        ["chrom", "position"]
    )
    by_chrom = peaks.groupby("chrom")
    is_near_previous = by_chrom["position"].diff() < 2 * PEAK_WIDTH
    is_near_next = by_chrom["position"].diff(-1) > -2 * PEAK_WIDTH
    peaks = peaks[peaks["is_promoter"] | ~(is_near_previous | is_near_next)]
    peaks = peaks[~(peaks.groupby("chrom")["position"].diff() < PEAK_WIDTH)]
    start = peaks.pop("position") - PEAK_WIDTH // 2
    gc = rng.normal(np.where(peaks["is_promoter"], 0.6, 0.45), 0.07).clip(0.25, 0.8)
    return name_by_position(peaks.assign(start=start, end=start + PEAK_WIDTH, gc=gc))


def _compute_tss_distances(gene: pd.Series, peaks: pd.DataFrame) -> np.ndarray:
    offset = (peaks["start"].to_numpy() + PEAK_WIDTH // 2 - gene["tss"]).astype(float)
    offset[(peaks["chrom"] != gene["chrom"]).to_numpy()] = np.inf
    return offset if gene["strand"] == "+" else -offset


def sample_enhancers(
    genes: pd.DataFrame, peaks: pd.DataFrame, rng: np.random.Generator
) -> pd.DataFrame:
    """Link each gene to its promoter and 60% of the distal peaks in range, at any distance."""
    rows = []
    for name, gene in genes[genes["kind"].isin(["local", "primed"])].iterrows():
        distances = _compute_tss_distances(gene, peaks)
        is_in_range = (distances > -gene["upstream_reach"]) & (distances < gene["downstream_reach"])
        is_enhancer = (
            is_in_range & ~peaks["is_promoter"].to_numpy() & (rng.random(len(peaks)) < 0.6)
        )
        for peak in np.flatnonzero(is_enhancer | (np.abs(distances) < PEAK_WIDTH)):
            rows.append((name, peaks.index[peak], rng.gamma(2), distances[peak]))
    return pd.DataFrame(rows, columns=["gene", "peak", "weight", "distance"])


def sample_binding(
    genes: pd.DataFrame, peaks: pd.DataFrame, enhancers: pd.DataFrame, rng: np.random.Generator
) -> pd.DataFrame:
    """Bind each programme to 3% of all peaks, and to 60% of its target genes' enhancers."""
    is_bound = rng.random((len(peaks), len(PROGRAMMES))) < 0.03
    bound_enhancers = enhancers[rng.random(len(enhancers)) < 0.6]
    columns = pd.Index(PROGRAMMES).get_indexer(genes["programme"][bound_enhancers["gene"]])
    is_bound[peaks.index.get_indexer(bound_enhancers["peak"]), columns] = True
    return pd.DataFrame(is_bound, peaks.index, PROGRAMMES)


def assign_trans_programmes(
    genes: pd.DataFrame, peaks: pd.DataFrame, is_bound: pd.DataFrame, rng: np.random.Generator
) -> pd.Series:
    """Assign each trans gene the factor that binds the fewest peaks within 100 kb of it."""
    programmes, factors = genes["programme"].copy(), list(FACTORS.values())
    for name, gene in genes[genes["kind"] == "trans"].iterrows():
        nearby_counts = is_bound.loc[
            np.abs(_compute_tss_distances(gene, peaks)) < 100_000, factors
        ].sum()
        programmes[name] = (nearby_counts + rng.random(len(factors))).idxmin()
    return programmes
