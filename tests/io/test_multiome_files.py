import h5py
import mudata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.io.results.h5ad import read_columns, write_result
from epiweave.io.results.h5mu import read_joint, write_multiome

pytestmark = pytest.mark.filterwarnings("ignore:var_names are not unique")

VALUES = np.arange(6, dtype=np.float32).reshape(3, 2)
FEATURES = {"rna": ["B", "A"], "methylation": ["A", "C"]}


@pytest.fixture
def path(tmp_path):
    """Write two assays that share a feature name, with missing text in `obs` and `uns`."""
    final_paths = {assay: tmp_path / f"{assay}.h5ad" for assay in FEATURES}
    for assay, features in FEATURES.items():
        obs = pd.DataFrame({"cluster": ["1", None, "2"]}, list("abc"))
        data = AnnData(csr_matrix(VALUES), obs, pd.DataFrame(index=features))
        write_result(data, final_paths[assay])
    names = pd.DataFrame({"rna": ["c", "a"], "methylation": ["a", "b"]}, ["y", "x"])
    obs = pd.DataFrame({"label": ["T", None], "unlabelled": [None, None]}, names.index)
    joint = AnnData(obs=obs, obsm={"X_umap": VALUES[:2]}, uns={"table": obs[["label"]]})
    write_multiome(joint, final_paths, names, tmp_path / "multiome.h5mu")
    return tmp_path / "multiome.h5mu"


def test_write_multiome_keeps_cell_and_feature_order(path):
    multiome = mudata.read_h5mu(path)
    assert list(multiome.mod) == list(FEATURES)
    assert list(multiome.obs_names) == ["y", "x"]
    assert list(multiome.var_names) == ["B", "A", "A", "C"]
    np.testing.assert_array_equal(multiome["rna"].X.toarray(), VALUES[[2, 0]])
    column = read_columns(path, pd.Index(["x", "y"]), pd.Index(["A"]), "mod/methylation")
    assert column.toarray().tolist() == [[2], [0]]


def test_write_multiome_keeps_joint_annotations(path):
    joint = read_joint(path)
    assert list(joint.obs) == ["label", "unlabelled"]
    assert joint.obs.isna().to_numpy().tolist() == [[False, True], [True, True]]
    assert joint.uns["table"]["label"].isna().tolist() == [False, True]
    assert list(joint.obsm) == ["X_umap"]
    np.testing.assert_array_equal(joint.obsm["X_umap"], VALUES[:2])


def test_write_multiome_avoids_nullable_string_arrays(path):
    encodings = set()
    with h5py.File(path) as file:
        file.visititems(lambda _, element: encodings.add(element.attrs.get("encoding-type")))
    assert "string-array" in encodings
    assert "nullable-string-array" not in encodings
