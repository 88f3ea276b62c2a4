"""The regulation models on SNARE-seq cortex, on simulations, and at ten times the size.

python benchmarks/regulation.py cortex DATA [CELL_COPIES GENOME_COPIES], where DATA holds the sets
python benchmarks/regulation.py foreign DATA
python benchmarks/regulation.py planted CELLS SEED...
"""

import resource
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import hstack, vstack
from scipy.stats import spearmanr, wilcoxon
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from epiweave.assays.atac.normalisation import normalise_accessibility_blocks
from epiweave.embedding.embed import compute_components, compute_embedding
from epiweave.embedding.profiles import Profiles
from epiweave.io.bed import read_bed
from epiweave.io.genes import read_genes
from epiweave.io.matrices.reader import read_matrix
from epiweave.io.motifs import load_jaspar_motifs
from epiweave.numerics.parallel import THREADS
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.numerics.sparse import compute_marginal_sums
from epiweave.regulation.branch_genes import find_branch_genes
from epiweave.regulation.gene_queries import build_branch_queries
from epiweave.regulation.in_silico_deletion import find_drivers
from epiweave.regulation.potential.models import fit_gene_models
from epiweave.regulation.potential.pipeline import (
    build_paired_counts,
    model_regulation,
    select_modelled_genes,
)
from epiweave.regulation.potential.predictions import tabulate_gene_models
from epiweave.runtime.settings.validation import complete_settings
from epiweave.simulation.multiome.dataset import Multiome, simulate_multiome
from epiweave.simulation.multiome.development import FACTORS, PARENTS, STAGES
from harness import CORES
from motifs import scan_simulated_peaks

DEFAULTS = complete_settings({"samples": "", "regulation": {}})["regulation"]
MAX_ADJUSTED_P = DEFAULTS["max_adjusted_p"]


def prepare_assays(rna: AnnData, atac: AnnData) -> None:
    """Add the default ATAC embedding, and mark `rna` as counts."""
    rng, values = (
        np.random.default_rng(0),
        normalise_accessibility_blocks(
            RowBlocks.from_matrix(atac.X), method="balanced", binarise=True
        ).load(),
    )
    profiles = Profiles(values, np.log1p(compute_marginal_sums(atac.X)[0]), atac.obs[[]])
    atac.obsm["X_embedding"] = compute_embedding(
        compute_components(profiles, rng), profiles, rng
    ).coordinates
    rna.uns["values"] = "counts"


def fit_default_models(rna: AnnData, atac: AnnData, genes: pd.DataFrame) -> AnnData:
    batches = np.zeros(rna.n_obs, int)
    return model_regulation(rna, atac, genes, batches, DEFAULTS, np.random.default_rng(0))


def read_cortex(data: Path) -> tuple[AnnData, AnnData, pd.DataFrame]:
    directory = data / "multiome/snareseq_cortex"
    rna, atac = (
        read_matrix(directory / assay / "matrix.mtx.gz", "mtx") for assay in ("rna", "atac")
    )
    atac.var = read_bed(directory / "atac/peaks.bed").set_axis(atac.var_names)
    prepare_assays(rna, atac)
    return rna, atac, read_genes(data / "genome/mm10_genes.bed")


def benchmark_cortex(data: Path, cell_copies: int = 1, genome_copies: int = 1) -> None:
    """Time the models on all cells. Copies of genes and peaks are on additional chromosomes."""

    def tile_features(features: pd.DataFrame) -> pd.DataFrame:
        copies = pd.concat([features] * genome_copies)
        suffixes = np.repeat([f"_{copy}" for copy in range(genome_copies)], len(features))
        if "chrom" in copies:
            copies["chrom"] = copies["chrom"].astype(str) + suffixes
        return copies.set_axis(copies.index + suffixes)

    def tile_assay(assay_data: AnnData) -> AnnData:
        counts = hstack([vstack([assay_data.X] * cell_copies)] * genome_copies, format="csr")
        obsm = {key: np.tile(values, (cell_copies, 1)) for key, values in assay_data.obsm.items()}
        return AnnData(counts, var=tile_features(assay_data.var), obsm=obsm)

    start = time.perf_counter()
    rna, atac, genes = read_cortex(data)
    print(f"Reading and embedding: {time.perf_counter() - start:.1f} s")
    inputs = tile_assay(rna), tile_assay(atac), tile_features(genes)
    start, cpu_seconds = time.perf_counter(), time.process_time()
    models = fit_default_models(*inputs)
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_seconds
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{models.shape}: {seconds:.1f} s, {cpu_seconds:.1f} s of CPU, {gigabytes:.2f} GB")
    print(tabulate_gene_models(models).value_counts(["kind", "reason"], dropna=False))


def benchmark_swapped_loci(data: Path) -> None:
    """Compare each gene's locus with one of similar peak count on another chromosome."""
    rna, atac, annotation = read_cortex(data)
    rng = np.random.default_rng(0)
    genes, loci = select_modelled_genes(rna, atac.var, annotation, DEFAULTS)
    columns = np.flatnonzero(genes["not_modelled"] == "")
    chroms = genes["chrom"].to_numpy(str)[columns]
    peak_count_differences = np.abs(loci.n_peaks[:, None] - loci.n_peaks) + rng.random(
        (len(columns),) * 2
    )
    swapped_indices = np.where(chroms[:, None] == chroms, np.inf, peak_count_differences).argmin(
        axis=1
    )
    cells = build_paired_counts(rna, atac, np.zeros(rna.n_obs, int), rng)
    cis, swapped = (
        fit_gene_models(cells, columns, candidate_loci, DEFAULTS["promoter"]).genes["lite_gain"]
        for candidate_loci in (loci, loci.select_genes(swapped_indices))
    )
    for name, gains in {"cis": cis, "swapped": swapped}.items():
        print(f"Held-out gain with {name} peaks: median {gains.median():.1f}, {gains.sum():,.0f}")
    print(f"cis > swapped for {(cis > swapped).mean():.1%}, p {wilcoxon(cis, swapped).pvalue:.1g}")


def benchmark_simulated(n_cells: int, *seeds: int) -> None:
    for seed in seeds:
        for score, has_regulation in ((score_ground_truth, True), (score_null, False)):
            truth = simulate_multiome(n_cells, seed=seed, has_regulation=has_regulation)
            prepare_assays(truth.rna, truth.atac)
            models = fit_default_models(truth.rna, truth.atac, truth.genome.genes)
            print(f"Seed {seed}, {'regulation' if has_regulation else 'no regulation'}")
            score(
                models, scan_simulated_peaks(truth, load_jaspar_motifs("vertebrates"), seed), truth
            )


def score_ground_truth(models: AnnData, hits: AnnData, truth: Multiome) -> None:
    genes = models.var.join(truth.rna.var.add_prefix("true_"))
    for kinds in (["trans"], ["primed"], ["trans", "primed"]):
        subset = genes[genes["true_kind"].isin(["local", *kinds])]
        auroc = roc_auc_score(subset["true_kind"] != "local", subset["nite_score"])
        print(f"AUROC of {' and '.join(kinds)} against local: {auroc:.3f}")
    print(pd.crosstab(genes["true_kind"], genes["kind"]))
    score_decays(genes[genes["true_kind"] == "local"], truth)
    branch_table = find_branch_genes(
        models, truth.rna[:, models.var_names].copy(), build_true_trajectory(truth), MAX_ADJUSTED_P
    )
    fate_genes = branch_table[branch_table["branch"].str.startswith("fate")].join(
        genes["true_kind"], "gene"
    )
    print(pd.crosstab(fate_genes["true_kind"], fate_genes["class"]))
    drivers = find_drivers(
        models, hits, build_branch_queries(models, branch_table), np.random.default_rng(0)
    )
    for query, subset in drivers.groupby("query"):
        factor = FACTORS[query.removeprefix("branch ")]
        rank = list(subset["factor"].str.upper()).index(factor)
        p, top_factors = subset["adjusted_p"].iloc[rank], " ".join(subset["factor"][:3])
        print(
            f"{query}: {factor} is {rank + 1} of {len(subset)}, adjusted p {p:.1g}; {top_factors}"
        )


def build_true_trajectory(truth: Multiome) -> AnnData:
    """Return the simulated tree as a trajectory AnnData."""
    parents = pd.Index(STAGES).get_indexer([PARENTS.get(stage) for stage in STAGES])
    cells = truth.rna.obs.rename(columns={"planted": "branch", "time": "pseudotime"})
    tree = pd.DataFrame({"parent": parents}, STAGES)
    return AnnData(obs=cells, uns={"trajectory": {"branches": tree}})


def score_decays(genes: pd.DataFrame, truth: Multiome) -> None:
    """Correlate fitted and true decay distances. The farthest enhancer gives an upper bound."""
    for side, sign in {"upstream": -1, "downstream": 1}.items():
        max_distances = (sign * truth.enhancers["distance"]).groupby(truth.enhancers["gene"]).max()
        side_genes = genes.assign(farthest=max_distances.clip(0)).dropna(
            subset=[f"{side}_decay", "farthest"]
        )
        fit, bound = (
            spearmanr(side_genes[column], side_genes[f"true_{side}_reach"])
            for column in (f"{side}_decay", "farthest")
        )
        print(f"{side}: {fit.statistic:.2f} (p {fit.pvalue:.1g}), ceiling {bound.statistic:.2f}")


def score_null(models: AnnData, hits: AnnData, truth: Multiome) -> None:
    """Count false positives. No branch has specific genes, so use five random gene lists."""
    rng = np.random.default_rng(0)
    branch_table = find_branch_genes(
        models, truth.rna[:, models.var_names].copy(), build_true_trajectory(truth), MAX_ADJUSTED_P
    )
    queries = {str(number): rng.random(models.n_vars) < 0.1 for number in range(5)}
    drivers = find_drivers(models, hits, queries, rng)
    print(models.var["kind"].value_counts().to_dict(), f"and {len(branch_table)} branch genes")
    print(
        f"Significant drivers: {(drivers['adjusted_p'] <= MAX_ADJUSTED_P).sum()} of {len(drivers)}"
    )


if __name__ == "__main__":
    threadpool_limits(1)
    THREADS.set(CORES)
    run_benchmark = {
        "cortex": benchmark_cortex,
        "foreign": benchmark_swapped_loci,
        "planted": benchmark_simulated,
    }[sys.argv[1]]
    run_benchmark(*(int(word) if word.isdigit() else Path(word) for word in sys.argv[2:]))
