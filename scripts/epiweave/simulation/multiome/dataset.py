"""Simulation of paired RNA and ATAC of differentiating cells, with known regulation.

Programmes multiply the accessibility of the peaks that they bind. A gene responds to a discrete set
of enhancers, with saturation. The ground truth therefore matches neither an additive topic model
nor a distance decay model.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.numerics.parallel import split_into_blocks
from epiweave.numerics.row_blocks import stack_rows
from epiweave.simulation.genome import SimulatedGenome
from epiweave.simulation.multiome.counts import RegulatoryModel
from epiweave.simulation.multiome.development import (
    FACTORS,
    simulate_developing_cells,
    simulate_programme_activities,
)
from epiweave.simulation.multiome.regulatory_network import (
    assign_trans_programmes,
    sample_binding,
    sample_enhancers,
    sample_genes,
    sample_genome,
    sample_peaks,
)
from epiweave.simulation.multiome.sequence import simulate_sequence, write_fasta

DRIVEN_FATE = "fate A"
DRIVER = FACTORS[DRIVEN_FATE]


@dataclass(frozen=True)
class Multiome:
    """Simulated paired counts, with their ground truth.

    `rna` and `atac` have the same cells, with `planted` and `time` in `obs`. `rna.var` has
    coordinates, `kind`, `programme`, `upstream_reach` and `downstream_reach`. `enhancers` has
    `gene`, `peak`, `weight`, and `distance`, which is negative upstream. `bound` is peaks by
    programmes, and `activities` is cells by programmes.
    """

    genome: SimulatedGenome
    rna: AnnData
    atac: AnnData
    enhancers: pd.DataFrame
    bound: pd.DataFrame
    activities: pd.DataFrame

    @property
    def sites(self) -> pd.DataFrame:
        """A peaks-by-factors mask of the binding sites inserted into the sequence."""
        return self.bound[list(FACTORS.values())]

    def generate_sequence(self, seed: int = 0) -> dict[str, bytes]:
        return simulate_sequence(self.genome.lengths, self.atac.var, self.sites, seed)

    def write_genome(self, sizes: Path, genes: Path, fasta: Path) -> None:
        self.genome.write(sizes, genes)
        write_fasta(self.generate_sequence(), fasta)


def simulate_multiome(
    n_cells: int = 2_000,
    n_genes: int = 400,
    seed: int = 0,
    *,
    has_regulation: bool = True,
    depth: float = 1.0,
    time_skew: float = 1.0,
) -> Multiome:
    """Simulate paired counts. `depth` scales both assays.

    Without `has_regulation`, cells differ only in depth and GC bias.
    """
    rng = np.random.default_rng(seed)
    genome = sample_genome(n_genes, rng)
    genes, peaks = sample_genes(genome, rng, has_regulation), sample_peaks(genome, rng)
    enhancers = sample_enhancers(genes, peaks, rng)
    bound = sample_binding(genes, peaks, enhancers, rng) & has_regulation
    genes["programme"] = assign_trans_programmes(genes, peaks, bound, rng)
    cells = simulate_developing_cells(n_cells, rng, time_skew)
    activities = simulate_programme_activities(cells, rng) * has_regulation
    model = RegulatoryModel(genes, peaks, enhancers, bound, activities, rng)
    count_blocks = [
        model.sample_counts(activities.iloc[rows], depth, rng)
        for rows in split_into_blocks(n_cells, 250)
    ]
    rna, atac = (
        AnnData(stack_rows(counts), cells.copy(), features)
        for counts, features in zip(zip(*count_blocks, strict=True), (genes, peaks), strict=True)
    )
    return Multiome(genome, rna, atac, enhancers, bound, activities)
