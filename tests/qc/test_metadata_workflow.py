import anndata
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix

from epiweave.assays.registry import ASSAYS
from epiweave.embedding.profiles import Profiles
from epiweave.errors import InputError
from epiweave.qc.metadata.columns import get_reserved_names
from projects import run_workflow, write_project

STAGES = ["2.1", "2.2", "2.10"]
GENES = ["ERCC-1", "MT-CO1", "RPL3", *(f"G{index}" for index in range(37))]
COUNTS = np.random.default_rng(0).poisson(5, (30, len(GENES)))


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """One h5ad, split in two samples, with metadata from all three sources."""
    directory = tmp_path_factory.mktemp("metadata")
    barcodes = pd.Index([f"c{index}" for index in range(30)])
    obs = pd.DataFrame({"ercc_fraction": 0.75, "batch": [1, 2, 3, 4, 5] * 6}, barcodes)
    data = anndata.AnnData(csr_matrix(COUNTS), obs, pd.DataFrame(index=GENES))
    data.write_h5ad(directory / "counts.h5ad")
    table = pd.DataFrame({"barcode": barcodes, "stage": STAGES * 10, "condition": ""})
    table.assign(ercc_fraction=0.75).to_csv(directory / "cells.csv", index=False)
    rows = []
    for name, members in (("a", barcodes[:15]), ("b", barcodes[15:])):
        (directory / name).write_text("\n".join(members))
        row = {"sample": name, "assay": "rna", "path": "counts.h5ad", "barcodes": name}
        rows.append(row | {"condition": name})
    write_project(directory, rows, cells="cells.csv")
    with open(directory / "config/config.yaml", "a") as file:
        file.write("rna: {controls: {ercc: ERCC-.*}, qc: {filter_cells: false}}\n")
    (directory / "keep.yaml").write_text("rna: {qc: {keep: {stage: [2.10, 2.2]}}}\n")
    path = "results/rna/matrix/normalised.h5ad"
    run_workflow(directory, path, "--configfile", directory / "keep.yaml")
    return anndata.read_h5ad(directory / path)


def test_unquoted_yaml_label_selects_its_cells(result):
    assert result.obs["stage"].tolist() == ["2.2", "2.10"] * 10
    assert result.obs["condition"].tolist() == result.obs["sample"].tolist()


def test_user_column_does_not_replace_a_control_fraction(result):
    counts = COUNTS[np.arange(30) % 3 > 0]
    np.testing.assert_allclose(result.obs["ercc_fraction"], counts[:, 0] / counts.sum(axis=1))
    assert (result.obs["ercc_fraction_given"] == 0.75).all()
    user_columns = {"ercc_fraction_given", "batch", "stage", "condition"}
    assert set(result.obs) - get_reserved_names(["ercc"]) == user_columns


def test_embedding_rejects_an_integer_coded_covariate(result):
    with pytest.raises(InputError, match=r"column_types: \{batch: category\}"):
        Profiles.from_anndata(result, ASSAYS["atac"], {"covariates": ["batch"]})
