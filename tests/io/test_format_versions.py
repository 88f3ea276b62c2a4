"""Results of format version 1 load completely, and equal what anndata and mudata read.

`format_1_results.tar.xz` holds the final results of the simulated demo at commit 0616482. They were
reduced to 24 cells, 30 features and 20 rows of each long table, and written by that commit's code.
"""

import tarfile
from collections.abc import Mapping
from pathlib import Path

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import issparse

from epiweave.io.results.h5ad import read_result
from epiweave.io.results.h5mu import read_joint, read_modality, write_multiome

SLOTS = ["obs", "var", "uns", "obsm", "varm", "obsp", "layers"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("format_1")
    with tarfile.open(Path(__file__).with_name("format_1_results.tar.xz")) as archive:
        archive.extractall(directory)
    return directory


def assert_deep_equal(actual, expected):
    if isinstance(expected, anndata.AnnData):
        for slot in ("X", *SLOTS):
            assert_deep_equal(getattr(actual, slot), getattr(expected, slot))
    elif isinstance(expected, Mapping):
        assert set(actual) == set(expected)
        for key in expected:
            assert_deep_equal(actual[key], expected[key])
    elif isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(actual, expected, check_index_type=False)
    elif issparse(expected):
        assert (actual.nnz, actual.dtype) == (expected.nnz, expected.dtype)
        np.testing.assert_array_equal(actual.toarray(), expected.toarray())
    elif fields := getattr(getattr(expected, "dtype", None), "names", None):
        assert_deep_equal(*({name: array[name] for name in fields} for array in (actual, expected)))
    else:
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("assay", ["atac", "methylation", "rna"])
def test_read_result_reads_whole_final_anndata(results, assay):
    actual = read_result(results / f"{assay}.h5ad")
    assert (actual.shape, actual.uns["format_version"]) == ((24, 30), 1)
    assert {"provenance", "rank_genes_groups"} <= set(actual.uns)
    assert_deep_equal(actual, anndata.read_h5ad(results / f"{assay}.h5ad"))


def test_multiome_readers_read_whole_file(results):
    path = results / "multiome.h5mu"
    joint, expected = read_joint(path), mudata.read_h5mu(path)
    assert {"cluster", "pseudotime"} <= set(joint.obs)
    pd.testing.assert_frame_equal(
        joint.obs, expected.obs, check_dtype=False
    )  # mudata infers dtypes
    for slot in ("obsp", "uns"):
        assert_deep_equal(getattr(joint, slot), getattr(expected, slot))
    assert_deep_equal(joint.obsm, {k: v for k, v in expected.obsm.items() if k not in expected.mod})
    for assay in ("atac", "rna"):
        assert_deep_equal(read_modality(path, assay), expected[assay])


def test_write_multiome_reproduces_format_version_1(results, tmp_path):
    joint, expected = (read(results / "multiome.h5mu") for read in (read_joint, mudata.read_h5mu))
    final_paths = {assay: results / f"{assay}.h5ad" for assay in expected.mod}
    names = pd.DataFrame(dict.fromkeys(final_paths, joint.obs_names), joint.obs_names)
    write_multiome(joint, final_paths, names, tmp_path / "multiome.h5mu")
    assert_deep_equal(read_joint(tmp_path / "multiome.h5mu"), joint)
    actual = mudata.read_h5mu(tmp_path / "multiome.h5mu")
    for slot in ("mod", "obs", "var", "uns", "obsm", "varm", "obsp", "obsmap", "varmap"):
        assert_deep_equal(getattr(actual, slot), getattr(expected, slot))
