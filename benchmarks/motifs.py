"""Motif analysis on ground truth and null data, against MOODS and pychromvar, and at scale.

python benchmarks/motifs.py truth
python benchmarks/motifs.py scan DIRECTORY [--peaks 20000] [--peer]
python benchmarks/motifs.py deviations DIRECTORY [--cells 10000 --peaks 120000] [--peer]
"""

import argparse
import resource
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix
from scipy.special import expit
from threadpoolctl import threadpool_limits

from epiweave.assays.registry import ASSAYS
from epiweave.differential.batches import compare_within_batches
from epiweave.differential.comparison import resolve_test_name
from epiweave.differential.statistics import adjust_p_values
from epiweave.io.fasta import BASE_CODES
from epiweave.io.motifs import load_jaspar_motifs
from epiweave.io.results.dense_blocks import add_scores
from epiweave.io.results.h5ad import read_result, write_result
from epiweave.numerics.parallel import THREADS, split_into_blocks
from epiweave.numerics.row_blocks import RowBlocks, stack_rows
from epiweave.regulation.motifs.deviations import compute_deviations, compute_variability
from epiweave.regulation.motifs.enrichment import MAX_ADJUSTED_P, compute_motif_enrichment
from epiweave.regulation.motifs.hits import find_motif_hits, get_gc_content
from epiweave.regulation.motifs.scanning import compute_log_odds, scan_sequences
from epiweave.runtime.settings.validation import complete_settings
from epiweave.simulation.multiome.dataset import simulate_multiome
from epiweave.simulation.multiome.development import FACTORS
from harness import CORES, ensure_peer_python, measure_command

P_THRESHOLD = 5e-5
N_MOTIFS = 900
HIT_FRACTION = 0.06  # typical of JASPAR motifs in 501 bp
ACCESSIBLE_PEAKS_PER_CELL = 5_000


def scan_simulated_peaks(data, motifs, seed):
    genome = {
        chrom: BASE_CODES[np.frombuffer(bases, np.uint8)]
        for chrom, bases in data.generate_sequence(seed).items()
    }
    intervals = data.atac.var[["chrom", "start", "end"]].itertuples(index=False)
    sequences = [genome[chrom][start:end] for chrom, start, end in intervals]
    return find_motif_hits(data.atac.var, sequences, motifs, {}, P_THRESHOLD)


def select_marker_peaks(counts, groups):
    """Return each group's marker peaks, at the workflow's default thresholds."""
    settings = complete_settings({"samples": ""})["markers"]
    groups = pd.Categorical(groups)
    comparison = compare_within_batches(
        counts,
        groups.codes,
        0 * groups.codes,
        resolve_test_name(counts, ASSAYS["atac"], settings["test"]),
    )
    return {
        str(name): (adjust_p_values(p) < settings["max_adjusted_p"])
        & (effect >= settings["min_effect"])
        for name, p, effect in zip(groups.categories, comparison.p, comparison.effect, strict=True)
    }


def compute_motif_variability(counts, hits, gc):
    return compute_variability(z for _, z in compute_deviations(counts, hits.X, gc))


def format_factor_rank(factor, table):
    index = list(table["factor"].str.upper()).index(factor)
    family = list(table["family"].unique()).index(table["family"].iloc[index]) + 1
    return f"{factor} has rank {index + 1}, its family {family}; first is {table['factor'].iloc[0]}"


def benchmark_ground_truth(arguments):
    motifs = load_jaspar_motifs("vertebrates")
    for seed in range(arguments.seeds):
        data = simulate_multiome(seed=seed)
        hits = scan_simulated_peaks(data, motifs, seed)
        table = compute_motif_enrichment(
            hits, select_marker_peaks(data.atac, data.atac.obs["planted"]), "cluster"
        )
        for stage, stage_table in table.groupby("cluster"):
            print(f"seed {seed}, {stage}: {format_factor_rank(FACTORS[stage], stage_table)}")
        variabilities = compute_motif_variability(data.atac.X, hits, get_gc_content(hits))
        print("  most variable:", *hits.var["factor"].iloc[np.argsort(-variabilities)[:12]])
        benchmark_nulls(motifs, seed)


def benchmark_nulls(motifs, seed):
    """Test sets sampled uniformly or by GC content, with per-cell GC bias and no bound motif."""
    data, rng = simulate_multiome(seed=seed, has_regulation=False), np.random.default_rng(seed)
    hits, gc = scan_simulated_peaks(data, motifs, seed), data.atac.var["gc"].to_numpy()
    unmatched = AnnData(hits.X, hits.obs[["width"]], hits.var)
    probabilities = {
        "at random": np.geomspace(0.005, 0.3, 10)[:, None],
        "by GC": expit(np.linspace(-40, 40, 10)[:, None] * (gc - gc.mean()) - 2),
    }
    for sampling, probability in probabilities.items():
        sets = dict(enumerate(rng.random((10, len(gc))) < probability))
        table, naive = (
            compute_motif_enrichment(motif_hits, sets, "set") for motif_hits in (hits, unmatched)
        )
        print(
            f"  sets {sampling}: {(table['adjusted_p'] < MAX_ADJUSTED_P).sum()} "
            f"of {len(table)} significant "
            f"({(naive['adjusted_p'] < MAX_ADJUSTED_P).sum()} unmatched); "
            f"{(table['p'] < 0.01).mean():.4f} have p < 0.01"
        )
    table, naive = (
        compute_motif_variability(data.atac.X, hits, gc_content)
        for gc_content in (get_gc_content(hits), 0 * gc)
    )
    print(f"  variability: at most {np.nanmax(table):.2f} ({np.nanmax(naive):.2f} unmatched)")


@contextmanager
def measure_cpu_time(label):
    start = time.process_time()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{label}: {time.process_time() - start:.2f} CPU s, {peak:.1f} GB")


def run_peer(name, directory, **arrays):
    python = ensure_peer_python(
        directory / "venv", "pychromvar==0.0.4", "MOODS-python", "anndata<0.12", "numpy<2.3"
    )
    input_path, output_path, log = (directory / file for file in ("in.npz", "out.npy", "log"))
    np.savez(input_path, **arrays)
    measure_command(
        [python, Path(__file__).with_name(f"{name}_run.py"), input_path, output_path], log
    )
    print(f"{name}: {log.read_text().splitlines()[-1]}")
    return np.load(output_path)


def benchmark_scanning(arguments):
    bases = np.random.default_rng(0).integers(0, 4, (arguments.peaks or 20_000, 501), np.uint8)
    matrices = [motif.probabilities for motif in load_jaspar_motifs("vertebrates")]
    scan_sequences(list(bases[:1]), matrices[:1], P_THRESHOLD)
    with measure_cpu_time(f"{len(bases):,} peaks, {len(matrices)} motifs"):
        hits = scan_sequences(list(bases), matrices, P_THRESHOLD)
    if arguments.peer:
        scores, widths = compute_log_odds(np.vstack(matrices)), np.array(list(map(len, matrices)))
        peer_hits = run_peer(
            "moods", arguments.directory, bases=bases, scores=scores, widths=widths, p=P_THRESHOLD
        )
        is_short = 0.25**widths > P_THRESHOLD
        for kind, columns in {"short": is_short, "other": ~is_short}.items():
            a, b = hits[:, columns].toarray(), peer_hits[:, columns]
            print(
                f"{columns.sum()} {kind} motifs: {a.sum():,} hits, {b.sum():,} by MOODS, "
                f"{(a & b).sum():,} by both"
            )


def simulate_deviation_inputs(n_cells, n_peaks):
    """Increase accessibility of the first 50 motifs' peaks by up to 20% in half of the cells."""
    rng = np.random.default_rng(0)
    hits = stack_rows(
        csr_matrix(rng.random((rows.stop - rows.start, N_MOTIFS), np.float32) < HIT_FRACTION)
        for rows in split_into_blocks(n_peaks, 10_000)
    )
    rates = rng.lognormal(0, 1, n_peaks)
    increased_rates = rates * np.exp(hits[:, :50] @ np.linspace(0, 0.2, 50))
    depth = min(ACCESSIBLE_PEAKS_PER_CELL, n_peaks // 10)
    expected_counts = [
        depth * type_rates / type_rates.sum() for type_rates in (rates, increased_rates)
    ]
    sampled_counts = stack_rows(
        csr_matrix(rng.poisson(expected_counts[row % 2])[None].astype(np.uint16))
        for row in range(1_000)
    )
    # Repeat these 1,000 cells: the cost of scoring is the same.
    counts = RowBlocks([(1_000, sampled_counts.copy)] * (n_cells // 1_000), n_peaks)
    return counts, hits, rng.normal(0.5, 0.08, n_peaks)


def benchmark_deviations(arguments):
    counts, hits, gc = simulate_deviation_inputs(arguments.cells, arguments.peaks or 120_000)
    path = arguments.directory / "scores.h5ad"
    write_result(AnnData(shape=(counts.shape[0], N_MOTIFS)), path)
    list(compute_deviations(counts[np.arange(2)], hits[:, :1], gc))
    with measure_cpu_time(f"{counts.shape[0]:,} cells, {len(gc):,} peaks, {N_MOTIFS} motifs"):
        add_scores(path, ["layers/deviations", "X"], compute_deviations(counts, hits, gc))
    if arguments.peer:
        dense = counts.load().toarray()
        is_detected = dense.any(axis=0)
        arrays = {
            "counts": dense[:, is_detected],
            "hits": hits[is_detected].toarray(),
            "gc": gc[is_detected],
        }
        peer_scores = run_peer("pychromvar", arguments.directory, **arrays)
        z_scores = read_result(path).X
        print(f"correlation of z: {np.corrcoef(z_scores.ravel(), peer_scores.ravel())[0, 1]:.3f}")


if __name__ == "__main__":
    benchmarks = {
        "truth": benchmark_ground_truth,
        "scan": benchmark_scanning,
        "deviations": benchmark_deviations,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("directory", nargs="?", type=Path, default=Path())
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cells", type=int, default=10_000, help="a multiple of 1,000")
    parser.add_argument("--peaks", type=int)
    parser.add_argument("--peer", action="store_true")
    arguments = parser.parse_args()
    arguments.directory.mkdir(parents=True, exist_ok=True)
    threadpool_limits(1)
    THREADS.set(CORES)
    benchmarks[arguments.benchmark](arguments)
