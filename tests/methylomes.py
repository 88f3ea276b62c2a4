"""Small per-cell cytosine tables, and their import and analysis without the workflow."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.assays.methylation.calls.importing import import_cytosine_tables, join_chunks
from epiweave.assays.methylation.calls.reading import CellReader
from epiweave.assays.methylation.calls.store import open_call_store
from epiweave.assays.methylation.counting import aggregate_calls
from epiweave.assays.methylation.normalisation import compute_weighted_residuals
from epiweave.assays.methylation.regions.variable import find_variable_regions
from epiweave.assays.methylation.selection import filter_methylation_matrix
from epiweave.assays.registry import ASSAYS
from epiweave.clustering.methods import ClusteringInput, find_clusters
from epiweave.clustering.pairwise_features import resolve_criteria
from epiweave.embedding.embed import compute_components, compute_embedding
from epiweave.embedding.profiles import Profiles
from epiweave.genome.intervals import name_by_position, tile_genome
from epiweave.io.input_formats import CYTOSINE_SUFFIXES, find_cell_files
from epiweave.io.results.h5ad import read_result, write_result
from epiweave.runtime.settings.validation import complete_settings

DEFAULTS = complete_settings({"samples": "samples.tsv"})
UNFILTERED_SETTINGS = {"level": "mean", "min_sites": 1, "min_reads": 1}


def write_coverage_files(directory, calls):
    """Write one Bismark coverage file per cell.

    `calls` has the columns cell, chrom, position (0-based), m (methylated reads) and c (all reads).
    """
    directory.mkdir(parents=True, exist_ok=True)
    for cell, rows in calls.groupby("cell"):
        columns = [rows.chrom, rows.position + 1, rows.position + 1, 100 * rows.m / rows.c]
        table = pd.concat([*columns, rows.m, rows.c - rows.m], axis=1)
        table.to_csv(directory / f"{cell}.cov", sep="\t", header=False, index=False)
    return directory


def simulate_calls(n_cells, lengths, per_contig, seed):
    rng = np.random.default_rng(seed)
    rows = [
        (f"c{cell:02}", chrom, position, rng.integers(0, reads + 1), reads)
        for cell in range(n_cells)
        for chrom in rng.permutation(list(lengths))
        for position in rng.choice(lengths[chrom], per_contig, replace=False)
        for reads in [rng.integers(1, 4)]
    ]
    return pd.DataFrame(rows, columns=["cell", "chrom", "position", "m", "c"])


def import_methylomes(directory, output_directory, reader=None, genes=None, n_chunks=2):
    """Return the sample's cells, and a function that opens a store for barcodes and a context."""
    reader, files = (
        reader or CellReader(["CG"]),
        list(find_cell_files(directory, CYTOSINE_SUFFIXES).items()),
    )
    chunks = [output_directory / f"{index}.h5ad" for index in range(min(n_chunks, len(files)))]
    stores = [path.with_suffix(".calls") for path in chunks]
    for index, (chunk, store) in enumerate(zip(chunks, stores, strict=True)):
        write_result(
            import_cytosine_tables(dict(files[index::n_chunks]), reader, store, genes), chunk
        )
    sample = join_chunks([*map(read_result, chunks)], reader.genome, genes, "sample")
    uns = {"samples": {"s": {**sample.uns, "name": "s", "order": 0}}}

    def open_cell_store(barcodes=sample.obs_names, context=reader.contexts[0]):
        cells = AnnData(obs=pd.DataFrame(index="s:" + barcodes), uns=uns)
        return open_call_store(cells, chunks, stores, context)

    return sample, open_cell_store


def count_feature_space(store, kind):
    scan_settings, is_variable_regions = (
        DEFAULTS["methylation"]["variable_regions"],
        kind == "variable_regions",
    )
    features = (
        find_variable_regions(store, scan_settings)
        if is_variable_regions
        else tile_genome(store.contigs, 100_000)
    )
    return aggregate_calls(
        store, name_by_position(features), UNFILTERED_SETTINGS, residuals=is_variable_regions
    )


def embed_and_cluster(counts, global_levels):
    """Return the embedding and the cluster labels under the default settings."""
    data = filter_methylation_matrix(
        counts, None, DEFAULTS["methylation"]["filter"], filter_cells=False
    )[0]
    values = compute_weighted_residuals(data, np.asarray(global_levels))
    normalised = AnnData(values, data.obs, uns={"missing_values": True})
    profiles, rng = (
        Profiles.from_anndata(normalised, ASSAYS["methylation"], DEFAULTS["embedding"]),
        np.random.default_rng(0),
    )
    coordinates = compute_embedding(compute_components(profiles, rng), profiles, rng).coordinates
    settings = DEFAULTS["clustering"]
    criteria = resolve_criteria(
        ASSAYS["methylation"], data.obs["n_features"], settings["separability"]
    )
    cells = ClusteringInput(data.obs, coordinates, profiles, criteria)
    return coordinates, find_clusters(cells, settings, rng).labels


def to_sparse_observed(values):
    """Convert to CSR, with no entry for NaN values."""
    is_observed = ~np.isnan(values)
    return csr_matrix(
        (values[is_observed].astype(np.float32), np.nonzero(is_observed)), values.shape
    )


def to_dense_with_nan(matrix):
    """Convert to a dense array, with NaN for missing entries."""
    entries, dense = matrix.tocoo(), np.full(matrix.shape, np.nan)
    dense[entries.row, entries.col] = entries.data
    return dense
