"""An ATAC fragments project, annotated from an RNA reference and marker lists."""

import re

import anndata
import numpy as np
import pandas as pd
import pyBigWig
import pytest
from scipy.sparse import csr_matrix

from epiweave.annotation.tables import read_cluster_names
from epiweave.errors import InputError
from epiweave.runtime.project import Project
from epiweave.simulation import atac
from epiweave.simulation.genome import simulate_genome
from projects import run_workflow, write_project

pytestmark = pytest.mark.xdist_group("annotation")

TYPES = ["T/NK", "<b>B</b>", "myeloid"]
GENOME = simulate_genome({"chr1": 40_000_000, "chr2": 20_000_000}, 300, 0)
# Each type has 30 specific genes that are accessible and expressed.
ACTIVE = np.arange(300) // 30 == np.arange(3)[:, None]
ATAC = {"sample": "s", "assay": "atac", "path": "fragments.tsv.gz"}
FILES = {"sizes": "sizes", "genes": "genes.gtf"}


def write_inputs(directory):
    """Write the input files, and return each cell's true type."""
    GENOME.write(directory / "sizes", directory / "genes.gtf")
    weights = np.where(ACTIVE, 8, 1)
    landscape = atac.simulate_peak_profiles(GENOME, [0, 1, 2], 2_000, 0)
    landscape.fractions[:, : len(GENOME.genes)] = weights / 2_000
    landscape.fractions[:] /= landscape.fractions.sum(axis=1, keepdims=True)
    nuclei = atac.simulate_nuclei([4, 3, 3], 240, 0, 1_500, 1, doublet_rate=0)
    atac.write_fragments(directory / "fragments.tsv.gz", GENOME, landscape, nuclei, 2)
    counts = csr_matrix(np.random.default_rng(3).poisson(2 * weights[nuclei["type"]]))
    obs = pd.DataFrame({"planted": np.array(TYPES)[nuclei["type"]]}, nuclei["barcode"].to_numpy())
    anndata.AnnData(counts, obs, GENOME.genes[["strand"]]).write_h5ad(directory / "rna.h5ad")
    return obs["planted"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("annotated")
    types = write_inputs(directory)
    (directory / "names.csv").write_text("cluster,name\n")
    rows = [
        f"{TYPES[type_index]},Gene{30 * type_index + n}\n"
        for type_index in range(3)
        for n in range(1, 6)
    ]
    (directory / "markers.csv").write_text("".join(["Cell type,Gene\n", *rows]))
    write_project(
        directory,
        [ATAC],
        genome=FILES,
        atac={"qc": {"filter_cells": False}},
        clustering={"method": "kmeans", "n_clusters": 3},
        tracks={"loci": ["gene3", "1:1,000,001-1,500,000", "Gnee3"], "fragments": True},
        annotation={
            "names": "names.csv",
            "markers": "markers.csv",
            "reference": {"from": "rna.h5ad", "labels": "planted"},
            "carry": {"rna": {"from": "rna.h5ad", "cells": "planted", "features": "strand"}},
        },
    )
    run_workflow(directory)
    return directory, types


def read_final_anndata(directory):
    return anndata.read_h5ad(directory / "results/atac.h5ad")


@pytest.mark.parametrize(
    "column", ["cluster_name", "marker_label", "transferred_label", "rna_planted"]
)
def test_annotation_recovers_true_cell_types(project, column):
    directory, types = project
    cells = read_final_anndata(directory).obs
    assert (cells[column].to_numpy() == types[cells["barcode"]].to_numpy()).mean() > 0.95


def test_peaks_get_nearby_genes_and_transferred_columns(project):
    genes = pd.read_csv(project[0] / "results/atac/feature_genes.tsv.gz", sep="\t")
    assert genes.query("tss_distance == 0")["gene"].nunique() > 0.95 * len(GENOME.genes)
    single_gene_peaks = genes.query("distance == 0").drop_duplicates("feature", keep=False)
    transferred = read_final_anndata(project[0]).var["rna_strand"][single_gene_peaks["feature"]]
    assert transferred.tolist() == GENOME.genes["strand"][single_gene_peaks["gene"]].tolist()


def test_workflow_writes_track_and_fragments_per_cluster(project):
    directory, _ = project
    for cluster, cells in read_final_anndata(directory).obs.groupby("cluster", observed=True):
        path = directory / f"results/atac/fragments/cluster_{cluster}.fragments.tsv.gz"
        fragment_counts = pd.read_csv(path, sep="\t", header=None)[3].value_counts()
        assert fragment_counts.to_dict() == cells["n_fragments"].to_dict()
        with pyBigWig.open(str(directory / f"results/atac/tracks/cluster_{cluster}.bw")) as track:
            heights = [
                track.stats(chrom, site - 200, site + 200, "max")[0]
                for chrom, site in GENOME.genes[["chrom", "tss"]].to_numpy()
            ]
        assert np.argmax(ACTIVE @ heights) == TYPES.index(cells["cluster_name"].iloc[0])


def test_report_escapes_names_and_notes_unknown_locus(project):
    page = (project[0] / "results/report.html").read_text()
    assert "&lt;b&gt;B&lt;/b&gt;" in page
    assert "<b>B</b>" not in page
    assert "Requested loci" in page
    assert page.count("is not plotted") == 1


def test_cluster_renaming_reruns_only_finish_rule(project):
    directory, _ = project
    (directory / "names.csv").write_text("cluster,name\n1,mine\n")
    output = run_workflow(directory, "results/atac.h5ad")
    assert re.findall(r"rule (\w+):", output) == ["finish"]
    assert set(read_final_anndata(directory).obs.query("cluster == '1'")["cluster_name"]) == {
        "mine"
    }


@pytest.fixture
def three_assays(project, tmp_path):
    for name in ("fragments.tsv.gz", "rna.h5ad", *FILES.values()):
        (tmp_path / name).symlink_to(project[0] / name)
    (tmp_path / "plate").mkdir()
    (tmp_path / "plate/cell.cov").write_text("chr1\t10\t10\t100\t1\t0\n")
    other_assays = [("rna", "rna.h5ad"), ("methylation", "plate")]
    return [ATAC, *({"sample": "s", "assay": assay, "path": path} for assay, path in other_assays)]


def test_reference_assay_labels_other_assays(three_assays, tmp_path):
    annotation = {"reference": {"from": "rna", "labels": "cluster"}}
    write_project(tmp_path, three_assays, genome=FILES, annotation=annotation)
    dry_run_output = run_workflow(tmp_path, "--dry-run")
    labelled = set(re.findall(r"results/(\w+)/annotation/transferred", dry_run_output))
    assert labelled == {"atac", "methylation"}
    assert "results/methylation/gene_bodies/counts.h5ad" in dry_run_output
    assert "results/shared_markers.tsv" in dry_run_output


def test_read_cluster_names_accepts_spreadsheet_export(tmp_path):
    text = '\ufeffMy names\n\nName;Cluster\n"T; naive";Cluster 1\n;2\n\nNA;3\n'
    (tmp_path / "names.csv").write_text(text)
    assert read_cluster_names(tmp_path / "names.csv", ["rna"]) == {
        "rna": {"1": "T; naive", "3": "NA"}
    }


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"annotation": {"names": "names.tsv"}}, "line 2.*Add a column assay"),
        ({"annotation": {"markers": "names.tsv"}}, "no header has 'cell_type', 'gene'"),
        ({"annotation": {"markers": {"B": ["CD19"]}}}, "Set genome.genes"),
        ({"annotation": {"reference": {"from": "no.h5ad", "labels": "a"}}}, "does not exist"),
        ({"annotation": {"carry": {"a": {"from": "rna"}}}}, "no columns are listed"),
        (
            {
                "annotation": {
                    "carry": {name: {"from": name, "cells": "x"} for name in ("rna", "atac")}
                }
            },
            "circular dependency",
        ),
        ({"tracks": {"loci": ["chr1:900-100"]}}, "ends before it starts"),
        ({"tracks": {"loci": ["CD19"]}}, "set genome.genes"),
    ],
)
def test_project_load_rejects_invalid_annotation_settings(
    three_assays, settings, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(write_project(tmp_path, three_assays))
    (tmp_path / "names.tsv").write_text("cluster\tname\n1\tB\n")
    with pytest.raises(InputError, match=message):
        Project.load({"samples": "config/samples.tsv", **settings})
