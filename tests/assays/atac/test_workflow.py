import json
import re
from zipfile import ZipFile

import anndata
import numpy as np
import pandas as pd
import pytest
import yaml
from playwright.sync_api import expect
from sklearn.metrics import adjusted_rand_score

from browser import needs_chromium, open_report
from epiweave.simulation.atac import (
    build_true_labels,
    simulate_nuclei,
    simulate_peak_profiles,
    write_fragments,
)
from epiweave.simulation.genome import simulate_genome
from projects import run_workflow, write_project
from reads import LENGTHS, format_tsv, generate_fragments, write_bam

pytestmark = pytest.mark.xdist_group("atac")

GENOME = simulate_genome({"chr1": 12_000_000, "chr2": 8_000_000}, n_genes=150, seed=0)
LANDSCAPE = simulate_peak_profiles(GENOME, [0, 1, 2], n_distal=900, seed=1, lineage_fraction=0.25)
SPACES = {kind: {"kind": kind} for kind in ("windows", "peaks", "promoters", "genes")}
SPACES["enhancers"] = {"kind": "bed", "path": "my data/enhancers.bed"}
TARGETS = ["results/atac.h5ad", *(f"results/atac/{space}/counts.h5ad" for space in SPACES)]
MARKUP = "<script><b>it's</b> a/b {1}"


def read_fragments_table(path):
    return pd.read_csv(path, sep="\t", names=["chrom", "start", "end", "barcode", "reads"])


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Run on fragments, a multiplexed BAM and a two-cell sample, with non-default settings."""
    directory = tmp_path_factory.mktemp("every option")
    data_directory, labels = directory / "my data", {}
    data_directory.mkdir()
    GENOME.write(data_directory / "sizes", data_directory / "genes.gtf")
    for seed, (sample, n_cells) in enumerate({"01": 130, "NA": 45, "two": 2}.items()):
        nuclei = simulate_nuclei([1, 1, 1], n_cells, 4 * n_cells, 700, seed, depth_sigma=0.3)
        write_fragments(data_directory / f"{sample}.tsv.gz", GENOME, LANDSCAPE, nuclei, seed)
        labels[sample] = build_true_labels(nuclei)
    pairs = read_fragments_table(data_directory / "NA.tsv.gz").query("start > 4").iloc[:, :4]
    write_bam(data_directory / "NA.bam", pairs.itertuples(index=False), GENOME.lengths)
    pd.concat(labels, names=["sample"]).to_csv(data_directory / "cells.csv")
    sites = LANDSCAPE.peaks.to_numpy()[150:]
    (data_directory / "enhancers.bed").write_text(
        format_tsv((chrom[3:], position - 200, position + 200) for chrom, position in sites)
    )
    (data_directory / "blacklist.bed").write_text("1\t0\t1000000\n")
    rows = [
        {"sample": "01", "assay": "atac", "path": "my data/01.tsv.gz", "site": "a"},
        {"sample": "NA", "assay": "atac", "path": "my data/NA.bam", "site": "b"},
        {"sample": "two", "assay": "atac", "path": "my data/two.tsv.gz", "min_fragments": 222},
    ]
    files = {"sizes": "sizes", "genes": "genes.gtf", "blacklist": "blacklist.bed"}
    write_project(
        directory,
        rows,
        cells="my data/cells.csv",
        labels="planted",
        genome={key: f"my data/{name}" for key, name in files.items()},
        atac={"spaces": SPACES, "counting": "fragment"},
        embedding={"method": "spectral", "tsne": True, "covariates": ["site"]},
        markers={"test": "logistic"},
    )
    run_workflow(directory, *TARGETS)
    return directory


@pytest.fixture(scope="module")
def final_adata(project):
    return anndata.read_h5ad(project / "results/atac.h5ad")


def test_workflow_recovers_simulated_types_and_peaks(final_adata):
    singlets = final_adata.obs[final_adata.obs["planted"] != "doublet"]
    assert len(singlets) > 160
    assert adjusted_rand_score(singlets["planted"], singlets["cluster"]) > 0.97
    true_positions = LANDSCAPE.peaks.query("chrom == 'chr2'")["position"].to_numpy()[:, None]
    peaks = final_adata.var.query("chrom == 'chr2'")
    is_in_peak = (peaks["start"].to_numpy() <= true_positions) & (
        true_positions < peaks["end"].to_numpy()
    )
    assert is_in_peak.any(axis=1).mean() > 0.75
    assert is_in_peak.any(axis=0).mean() > 0.95
    assert final_adata.var.query("chrom == 'chr1'")["start"].min() >= 1_000_000


def test_final_anndata_has_documented_keys_and_plots_in_scanpy(project, final_adata):
    import scanpy

    columns = {"sample", "barcode", "cluster", "cluster_confidence", "doublet_score", "frip"}
    assert columns <= set(final_adata.obs)
    assert {"chrom", "start", "end", "nearest_gene"} <= set(final_adata.var)
    assert {"X_embedding", "X_umap", "X_tsne"} <= set(final_adata.obsm)
    assert final_adata.obs_names.is_unique
    assert list(final_adata.obs["sample"].cat.categories) == ["01", "NA", "two"]
    peaks = pd.read_csv(project / "results/atac/peaks.bed", sep="\t", header=None)
    assert list(final_adata.var_names) == list(peaks[3])
    steps = final_adata.uns["provenance"]
    assert json.loads(steps["embed"]["settings"])["method"] == "spectral"
    assert steps["qc"]["removed"]["barcodes: too few fragments"] > 600

    scanpy.pl.umap(final_adata, color=["cluster", "frip", final_adata.var_names[0]], show=False)
    scanpy.pl.tsne(final_adata, color="sample", show=False)
    scanpy.pl.rank_genes_groups(final_adata, show=False)
    scanpy.pl.rank_genes_groups_dotplot(final_adata, n_genes=3, dendrogram=False, show=False)
    markers = pd.read_csv(project / "results/atac/markers.tsv", sep="\t")
    top_markers = markers.groupby("cluster")["feature"].first()
    assert list(top_markers) == list(final_adata.uns["rank_genes_groups"]["names"][0])


@pytest.mark.parametrize("space", [*SPACES, "final"])
@pytest.mark.parametrize("sample", ["01", "NA"])
def test_feature_space_counts_match_input_fragments(project, final_adata, space, sample):
    if space == "final":
        data, counts = final_adata, final_adata.layers["counts"]
    else:
        data = anndata.read_h5ad(project / f"results/atac/{space}/counts.h5ad")
        counts = data.X
    row = np.flatnonzero(data.obs["sample"] == sample)[-1]
    fragments = read_fragments_table(project / f"my data/{sample}.tsv.gz")
    fragments = (
        fragments[fragments["barcode"] == data.obs["barcode"].iloc[row]]
        .iloc[:, :3]
        .drop_duplicates()
    )
    chrom, start, end = (np.asarray(data.var[name])[:, None] for name in fragments)
    overlaps = (fragments["start"].to_numpy() < end) & (start < fragments["end"].to_numpy())
    overlaps &= fragments["chrom"].to_numpy() == chrom
    assert overlaps.any()
    np.testing.assert_array_equal(counts[row].toarray()[0], overlaps.sum(axis=1))
    if space in ("peaks", "final"):
        assert data.obs["frip"].iloc[row] == pytest.approx(overlaps.any(axis=0).mean())


def test_cell_table_lists_every_barcode(project, final_adata):
    table = pd.read_csv(project / "results/atac/cells.tsv.gz", sep="\t", dtype=str, na_filter=False)
    for sample, rows in table.groupby("sample"):
        input_barcodes = read_fragments_table(project / f"my data/{sample}.tsv.gz")["barcode"]
        assert sorted(rows["barcode"]) == sorted(set(input_barcodes))
    kept = table[table["status"] == "kept"]
    assert list(kept["sample"] + ":" + kept["barcode"]) == list(final_adata.obs_names)
    assert final_adata.uns["samples"]["two"]["limits"]["value"].iloc[0] == 222


POST_CLUSTERING_RULES = {"call_cluster_peaks", "count_atac", "find_markers", "finish"}


@pytest.mark.parametrize(
    ("change", "rerun"),
    [
        ({}, set()),
        ({"labels": "site", "atac": {"peaks": {"min_peaks": 9}}}, {"finish"}),
        ({"markers": {"min_effect": 1}}, {"find_markers", "finish"}),
        ({"embedding": {"covariates": []}}, {"embed", "tsne", "cluster", *POST_CLUSTERING_RULES}),
    ],
)
def test_setting_change_reruns_only_dependent_rules(project, tmp_path, change, rerun):
    (tmp_path / "change.yaml").write_text(yaml.safe_dump(change))
    output = run_workflow(project, *TARGETS, "--configfile", tmp_path / "change.yaml", "--dry-run")
    assert set(re.findall(r"^rule (\w+):", output, re.MULTILINE)) == rerun


@pytest.fixture(scope="module")
def homogeneous_project(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("homogeneous")
    lengths = {chrom: 40 * length for chrom, length in LENGTHS.items()}
    fragments = generate_fragments(8_000, 0, lengths, [f"cell {n}" for n in range(20)])
    (tmp_path / "it's $HOME.tsv").write_text(format_tsv(fragments))
    rows = [{"sample": MARKUP, "assay": "atac", "path": "it's $HOME.tsv"}]
    settings = {"embedding": {"method": "lsi"}, "atac": {"peaks": {"q_value": 1e-9}}}
    run_workflow(write_project(tmp_path, rows, **settings))
    return tmp_path


def test_workflow_builds_report_without_genome_files_or_peaks(homogeneous_project):
    data = anndata.read_h5ad(homogeneous_project / "results/atac.h5ad")
    assert data.obs.value_counts(["sample", "cluster"]).to_dict() == {(MARKUP, "1"): 20}
    assert (homogeneous_project / "results/atac/peaks.bed").read_text() == ""
    assert (data.var["end"] - data.var["start"]).median() == 500
    page = (homogeneous_project / "results/report.html").read_text()
    assert "<b>it" not in page
    for expected_text in (
        "&lt;b&gt;it",
        "genome.genes is not set",
        "genome.sizes is not",
        "fewer peaks",
    ):
        assert expected_text in page
    assert "by latent semantic indexing" in page
    assert "MACS3 (Zhang" not in page


@needs_chromium
def test_report_escapes_sample_name_in_browser(homogeneous_project):
    with open_report(homogeneous_project / "results/report.html") as page:
        page.get_by_label("Colour by").select_option(label="Sample")
        expect(page.locator(".legend button")).to_have_text(MARKUP)
        expect(page.locator("#summary td").first).to_have_text(MARKUP)


def test_snakemake_report_includes_html_report(homogeneous_project):
    run_workflow(homogeneous_project, "--report", "snakemake.zip")
    with ZipFile(homogeneous_project / "snakemake.zip") as archive:
        reports = [
            archive.read(name) for name in archive.namelist() if name.endswith("report.html")
        ]
    assert (homogeneous_project / "results/report.html").read_bytes() in reports


def test_invalid_fragments_file_gives_one_error_and_no_output(tmp_path):
    (tmp_path / "f.tsv").write_text(format_tsv(generate_fragments(50)) + "chr1\t9\n")
    write_project(tmp_path, [{"sample": "s", "assay": "atac", "path": "f.tsv"}])
    output = run_workflow(tmp_path, succeeds=False)
    assert output.count("Error: f.tsv, line 51: 'chr1\\t9' is not a fragment") == 1
    assert "Traceback" not in output
    output_paths = [*tmp_path.glob("imported/**/*"), *tmp_path.glob("results/**/*")]
    assert not any(path.is_file() for path in output_paths)


def test_invalid_setting_fails_before_any_job(tmp_path):
    output = run_workflow(write_project(tmp_path, [], sead=1), succeeds=False)
    assert output.strip().endswith("Error: Setting sead: no such setting. Change it to 'seed'.")
    assert not (tmp_path / "logs").exists()
