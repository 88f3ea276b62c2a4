"""Cell calling on the depths and TSS fractions of five real 10x runs."""

import anndata
import numpy as np
import pandas as pd
import pytest

from epiweave.assays.atac.signal import find_cell_depth_threshold
from epiweave.io.bed import read_contig_sizes
from epiweave.io.genes import read_genes
from epiweave.qc.depth_model import find_depth_threshold
from epiweave.qc.thresholds import find_signal_threshold
from epiweave.simulation.barcode_tables import select_expected_cells, write_table_fragments
from projects import SHARED_DATA, needs_shared_data, run_workflow, write_project

pytestmark = needs_shared_data

RUNS = ["cll_pt1", "colorectal", "mix_1", "mix_fix_1h", "pbmc_h9"]


def read_barcode_table(name):
    table = pd.read_csv(SHARED_DATA / f"atac/barcode_tables/{name}.tsv.gz", sep="\t")
    return table.query("passed_filters > 0")


@pytest.mark.parametrize("name", RUNS)
def test_depth_threshold_is_robust_to_aggregates(name):
    depths, rng = read_barcode_table(name)["passed_filters"].to_numpy(), np.random.default_rng(0)
    threshold = find_depth_threshold(depths)
    aggregates = rng.lognormal(np.log(2e6), 0.3, 40)
    assert threshold >= 500
    assert find_depth_threshold(np.append(depths, aggregates)) == pytest.approx(threshold, rel=0.3)


@pytest.mark.parametrize("name", RUNS)
def test_thresholds_keep_cells_and_drop_low_signal_barcodes(name):
    table = read_barcode_table(name)
    table = table.assign(accessible_fraction=table["TSS_fragments"] / table["passed_filters"])
    deep = table[table["passed_filters"] >= find_cell_depth_threshold(table, "passed_filters")]
    fractions = deep["accessible_fraction"].to_numpy()
    called = deep[fractions >= find_signal_threshold(fractions)]
    assert (
        select_expected_cells(table).loc[called.index].sum()
        >= 0.97 * select_expected_cells(table).sum()
    )
    assert (called["accessible_fraction"] < 0.12).mean() < 0.01


def test_workflow_calls_cells_without_genome_files(tmp_path):
    """Uses a twentieth of each run's barcodes; benchmarks/cell_calling.py uses all of them."""
    genes = read_genes(SHARED_DATA / "genome/hg19_genes.bed")
    contigs = read_contig_sizes(SHARED_DATA / "genome/hg19.chrom.sizes").select_nuclear()
    tables = {}
    for name in RUNS:
        table = read_barcode_table(name)
        tables[name] = table.assign(is_expected=select_expected_cells(table))[::20]
        write_table_fragments(tables[name], genes, contigs, tmp_path / f"{name}.tsv")
    rows = [{"sample": name, "assay": "atac", "path": f"{name}.tsv"} for name in RUNS]
    run_workflow(write_project(tmp_path, rows), "results/atac/qc.h5ad")

    barcodes = anndata.read_h5ad(tmp_path / "results/atac/qc.h5ad").obs
    for name, table in tables.items():
        is_called = barcodes["status"][name + ":" + table["barcode"]].isin(["kept", "doublet"])
        called = table[is_called.to_numpy()]
        assert (called["passed_filters"] < 500).mean() < 0.03, name
        assert called["is_expected"].sum() >= 0.97 * table["is_expected"].sum(), name
        tss_fractions = (called["TSS_fragments"] / called["passed_filters"]).to_numpy()
        measured = barcodes["accessible_fraction"][name + ":" + called["barcode"]]
        assert np.corrcoef(tss_fractions, measured)[0, 1] > 0.9, name
