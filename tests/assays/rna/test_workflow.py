import json

import anndata
import numpy as np
import pandas as pd
import scipy.io

from projects import SHARED_DATA, needs_shared_data, run_workflow, write_project

ASCEND = SHARED_DATA / "rna/ascend_rgc"
ASCEND_SETTINGS = {
    "qc": {"outlier_mads": 3, "max_doublet_score": None},
    "controls": {"ribo": "RP[SL].*"},
    "filter": {"min_cells": 0.001, "drop_controls": True},
    "normalisation": {"method": "rle", "batch": "batch"},
}


@needs_shared_data
def test_ascend_settings_reproduce_r_results(tmp_path):
    rows = [{"sample": "rgc", "assay": "rna", "path": ASCEND}]
    write_project(tmp_path, rows, cells=str(ASCEND / "cells.tsv"), rna=ASCEND_SETTINGS)
    run_workflow(tmp_path, "results/rna/matrix/filtered.h5ad")
    data = anndata.read_h5ad(tmp_path / "results/rna/matrix/filtered.h5ad")
    cells = pd.read_csv(ASCEND / "r_expected/cells.tsv", sep="\t")
    genes = pd.read_csv(ASCEND / "r_expected/genes.tsv.gz", sep="\t")

    assert list(data.obs["barcode"]) == list(cells["cell_barcode"])
    assert list(data.var["feature_id"]) == list(genes["ensembl_gene_id"])
    batch, size = data.obs["batch_factor"], data.obs["size_factor"]
    np.testing.assert_allclose(batch, cells["size_factor_batch"], rtol=1e-12)
    np.testing.assert_allclose(size / batch, cells["size_factor_RLE"], rtol=1e-12)
    normalised = scipy.io.mmread(ASCEND / "r_expected/normcounts.mtx.gz").toarray().T
    np.testing.assert_allclose(data.X.toarray() / size.to_numpy()[:, None], normalised, rtol=1e-5)

    log = json.loads((ASCEND / "r_expected/log.json").read_text())["FilteringLog"]
    removed = data.uns["provenance"]["filter"]["removed"]
    assert [removed["genes detected in too few cells"]] == log["FilteredLowAbundanceGenes"]
