"""Simulation of a genome with genes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

MARGIN = 20_000


@dataclass(frozen=True)
class SimulatedGenome:
    lengths: dict[str, int]
    genes: pd.DataFrame

    def write(self, sizes: Path, genes: Path) -> None:
        pd.Series(self.lengths).to_csv(sizes, sep="\t", header=False)
        with open(genes, "w") as gtf:
            for name, chrom, start, end, strand in self.genes.iloc[:, :4].itertuples():
                attributes = f'gene_id "{name}"; gene_name "{name}"; gene_type "protein_coding";'
                location_fields = f"{start + 1}\t{end}\t.\t{strand}\t."
                gtf.write(f"{chrom}\tsimulated\tgene\t{location_fields}\t{attributes}\n")
                gtf.write(f"{chrom}\tsimulated\ttranscript\t{location_fields}\t{attributes}")
                gtf.write(f' transcript_id "{name}.1"; transcript_name "{name}.1";\n')


def sample_positions(lengths: dict[str, int], count: int, rng: np.random.Generator) -> pd.DataFrame:
    sizes = np.array(list(lengths.values()))
    contig = np.sort(rng.choice(len(sizes), count, p=sizes / sizes.sum()))
    position = rng.integers(MARGIN, sizes[contig] - MARGIN)
    return pd.DataFrame({"chrom": np.array(list(lengths))[contig], "position": position})


def simulate_genome(lengths: dict[str, int], n_genes: int, seed: int) -> SimulatedGenome:
    rng = np.random.default_rng(seed)
    sites = sample_positions(lengths, n_genes, rng)
    tss = sites["position"].to_numpy()
    gene_lengths = rng.lognormal(np.log(20_000), 0.9, n_genes).astype(int) + 500
    is_forward = rng.random(n_genes) < 0.5
    contig_lengths = sites["chrom"].map(lengths).to_numpy()
    genes = pd.DataFrame(
        {
            "chrom": sites["chrom"].to_numpy(),
            "start": np.where(is_forward, tss, np.maximum(tss + 1 - gene_lengths, 0)),
            "end": np.where(is_forward, np.minimum(tss + gene_lengths, contig_lengths), tss + 1),
            "strand": np.where(is_forward, "+", "-"),
            "tss": tss,
        },
        index=[f"Gene{index + 1}" for index in range(n_genes)],
    )
    return SimulatedGenome(lengths, genes)
