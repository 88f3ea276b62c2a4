"""SnapATAC2's tutorial path, timed by stage. Runs in SnapATAC2's own environment.

Usage: python snapatac2_run.py DATA_DIRECTORY OUTPUT_DIRECTORY
"""

import json
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import snapatac2 as snap

CORES = 2
seconds = {}


@contextmanager
def measure_stage(name):
    start = time.perf_counter()
    yield
    seconds[name] = time.perf_counter() - start


def main(data, output):
    sizes = pd.read_csv(data / "genome.sizes", sep="\t", header=None, index_col=0)[1].to_dict()
    genes = data / "genes.gtf"
    with measure_stage("import"):
        cells = snap.pp.import_fragments(
            data / "fragments.tsv.gz",
            chrom_sizes=sizes,
            file=output / "cells.h5ad",
            sorted_by_barcode=False,
            n_jobs=CORES,
        )
    with measure_stage("qc"):
        snap.metrics.frag_size_distr(cells)
        snap.metrics.tsse(cells, genes)
        snap.pp.filter_cells(cells, min_counts=1000, min_tsse=5)
    with measure_stage("tiles"):
        snap.pp.add_tile_matrix(cells)
        snap.pp.select_features(cells, n_features=250_000)
    with measure_stage("doublets"):
        snap.pp.scrublet(cells)
        scores = pd.Series(np.asarray(cells.obs["doublet_score"]), index=cells.obs_names)
        snap.pp.filter_doublets(cells)
    with measure_stage("spectral"):
        snap.tl.spectral(cells)
    with measure_stage("clusters"):
        snap.pp.knn(cells)
        snap.tl.leiden(cells)
    with measure_stage("umap"):
        snap.tl.umap(cells)
    with measure_stage("gene matrix"):
        snap.pp.make_gene_matrix(cells, genes)
    with measure_stage("peaks"):
        snap.tl.macs3(cells, groupby="leiden", n_jobs=CORES)
        peaks = snap.tl.merge_peaks(cells.uns["macs3"], sizes)["Peaks"]
    with measure_stage("peak matrix"):
        matrix = snap.pp.make_peak_matrix(cells, use_rep=peaks)
    with measure_stage("markers"):
        snap.tl.marker_regions(matrix, groupby="leiden", pvalue=0.01)
    with measure_stage("tracks"):  # what epiweave writes with tracks.max_exact_bins null
        snap.ex.export_coverage(
            cells,
            groupby="leiden",
            bin_size=100,
            normalization="CPM",
            counting_strategy="insertion",
            max_frag_length=None,
            out_dir=output,
            n_jobs=CORES,
        )

    clusters = pd.Series(list(cells.obs["leiden"]), index=cells.obs_names)
    table = pd.DataFrame({"doublet_score": scores, "cluster": clusters})
    table.to_csv(output / "cells.tsv", sep="\t", index_label="barcode")
    intervals = pd.Series(list(peaks)).str.split("[:-]", expand=True)
    intervals.to_csv(output / "peaks.bed", sep="\t", header=False, index=False)
    (output / "stages.json").write_text(json.dumps(seconds))
    cells.close()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
