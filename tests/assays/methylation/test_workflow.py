import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from epiweave.assays.methylation.thresholds import build_methylation_thresholds
from epiweave.qc.cell_calling import apply_thresholds, initialise_status, is_kept
from epiweave.report.sections.spaces import build_spaces_section
from epiweave.runtime.settings.validation import complete_settings
from methylomes import (
    DEFAULTS,
    count_feature_space,
    embed_and_cluster,
    import_methylomes,
    to_dense_with_nan,
    write_coverage_files,
)
from projects import SHARED_DATA, needs_shared_data, run_workflow, write_project

DATA = SHARED_DATA / "methylation"


def read_labels(name):
    return pd.read_csv(DATA / name / "cells.tsv", sep="\t", index_col=0)["label"]


@needs_shared_data
def test_workflow_builds_report_from_tutorial_data(tmp_path):
    import scanpy as sc

    source, genome = DATA / "tutorial_30_cells", SHARED_DATA / "genome"
    write_project(
        tmp_path,
        [{"sample": "plate 1", "assay": "methylation", "path": source / "cov"}],
        cells=str(source / "cells.tsv"),
        genome={"sizes": str(genome / "mm10.chrom.sizes"), "genes": str(genome / "mm10_genes.bed")},
        contrasts={
            "one_three": {"column": "label", "a": "type1", "b": "type3"},
            "two_cells": {"column": "barcode", "a": "cell_01", "b": "cell_02"},
        },
        methylation={"cells_per_job": 20},
    )
    run_workflow(tmp_path)
    results = tmp_path / "results"
    cells = pd.read_csv(results / "methylation/cells.tsv.gz", sep="\t", index_col="barcode")
    assert cells["status"][~cells["kept"]].to_dict() == {
        "cell_10": "too few sites",
        "cell_20": "low global level",
        "cell_30": "high global level",
    }
    data = anndata.read_h5ad(results / "methylation.h5ad")
    assert adjusted_rand_score(data.obs["label"], data.obs["cluster"]) == 1
    markers = pd.read_csv(results / "methylation/markers.tsv", sep="\t")
    assert markers["effect"].min() < 0 < markers["effect"].max()
    assert markers["nearest_gene"].notna().all()
    levels = to_dense_with_nan(data.X)
    assert (np.isnan(levels) == (data.layers["covered"].toarray() == 0)).all()
    assert (levels == 0).any()
    assert sc.pl.umap(data, color=["cluster", data.var_names[0]], show=False)
    regions = pd.read_csv(results / "methylation/differential_regions/one_three.tsv", sep="\t")
    assert len(regions) > 20
    assert ((regions["hypomethylated"] == "type1") == (regions["difference"] < 0)).mean() > 0.99
    report = (results / "report.html").read_text()
    assert "Differential regions: one_three" in report
    assert report.count("No region is covered in enough cells") == 1


@needs_shared_data
@pytest.mark.parametrize(
    ("name", "kind"), [("scnmt_brain", "variable_regions"), ("esc_serum_2i", "windows")]
)
def test_first_component_separates_known_groups(tmp_path, name, kind):
    """The second data set has too few sites for variable regions, so it uses windows."""
    directory = DATA / name / "derived_cov"
    if name == "esc_serum_2i":
        states = pd.read_csv(DATA / name / "cell_by_cpg.tsv.gz", sep="\t", index_col=0)
        calls = (
            states.stack().dropna().astype(int).rename_axis(["cell", "site"]).reset_index(name="m")
        )
        chrom, position = calls["site"].str.split(":", expand=True).to_numpy().T
        directory = write_coverage_files(
            tmp_path / "in", calls.assign(chrom=chrom, position=position.astype(int), c=1)
        )
    sample, open_cell_store = import_methylomes(directory, tmp_path)
    thresholds, settings = build_methylation_thresholds("CG"), DEFAULTS["methylation"]["qc"]
    cells = apply_thresholds(
        initialise_status(sample.obs, "n_sites", None), thresholds, settings, name
    )[0]
    cells = cells[is_kept(cells)]
    assert len(cells) >= sample.n_obs - 1
    first_component = embed_and_cluster(
        count_feature_space(open_cell_store(cells.index), kind), cells["mCG"]
    )[0][:, 0]
    labels = read_labels(name)[cells.index]
    assert abs(roc_auc_score(labels[labels != "-"], first_component[labels != "-"]) - 0.5) >= 0.4


@needs_shared_data
def test_allc_counts_match_input_in_both_contexts(tmp_path):
    spaces = {name: {"kind": "windows", "context": name} for name in ("CG", "CH")}
    write_project(
        tmp_path,
        [{"sample": "s", "assay": "methylation", "path": DATA / "snmc_allc"}],
        methylation={"spaces": spaces},
    )
    run_workflow(tmp_path, *(f"results/methylation/{name}/counts.h5ad" for name in spaces))
    for context, pattern in (("CG", "CG"), ("CH", "C[ACT]")):
        data = anndata.read_h5ad(tmp_path / f"results/methylation/{context}/counts.h5ad")
        assert data.n_obs >= 7
        assert np.isfinite(embed_and_cluster(data, data.obs[f"m{context}"])[0]).all()
        for row, cell in enumerate(data.obs["barcode"]):
            rows = pd.read_csv(DATA / f"snmc_allc/{cell}.allc.tsv.gz", sep="\t", header=None)
            rows = rows[rows[3].str.match(pattern) & (rows[0] != "chrM")]
            totals = [data.layers[name][row].sum() for name in ("methylated", "covered")]
            assert totals == rows[[4, 5]].sum().tolist()
            assert data.obs[f"m{context}"].iloc[row] == pytest.approx(totals[0] / totals[1])


def test_space_comparison_uses_shared_cells():
    def build_space(clusters):
        cells = pd.DataFrame({"cluster": pd.Categorical(list(clusters))}).rename(str)
        coordinates = np.repeat([[0.0, 0], [1, 1]], 4, axis=0)[: len(cells)]
        return anndata.AnnData(obs=cells, obsm={"X_umap": coordinates, "X_embedding": coordinates})

    spaces = {
        "main": build_space("11112222"),
        "same": build_space("222211"),
        "mixed": build_space("12121212"),
    }
    table = build_spaces_section(spaces).elements[1].table.set_index("Space")
    assert table["ARI with main"]["same"] == table["Silhouette"]["main"] == 1
    assert max(table["ARI with main"]["mixed"], table["Silhouette"]["mixed"]) < 0


@pytest.mark.parametrize(
    ("overrides", "kind"),
    [
        ({"context": "CG"}, "variable_regions"),
        ({"context": "CH"}, "windows"),
        ({"context": "CH", "spaces": {"custom": {"kind": "genes"}}}, "genes"),
    ],
)
def test_default_space_depends_on_context(overrides, kind):
    spaces = complete_settings({"samples": "x", "methylation": overrides})["methylation"]["spaces"]
    assert [space["kind"] for space in spaces.values()] == [kind]


def test_import_batches_10000_files_into_20_jobs(tmp_path):
    (tmp_path / "plate").mkdir()
    for number in range(10_000):
        (tmp_path / f"plate/{number}.cov").touch()
    write_project(tmp_path, [{"sample": "s", "assay": "methylation", "path": "plate"}])
    assert run_workflow(tmp_path, "--dry-run").count("rule import_methylation:") == 20
