import tracemalloc

import anndata
import h5py
import numpy as np
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from epiweave.assays.atac.matrices import import_matrix
from epiweave.errors import InputError
from epiweave.io import text
from epiweave.io.matrices import hdf5
from epiweave.io.matrices import reader as matrices
from epiweave.io.matrices.external_h5ad import read_external_annotations, read_external_h5ad
from epiweave.io.matrices.reader import read_matrix
from matrix_files import MTX_BANNER, write_matrix

ENTRY = st.tuples(
    st.integers(0, 3), st.integers(0, 5), st.sampled_from([1, 1, 2, 40_000, 65_536, 0.5, -3])
)
STORAGE_FORMATS = [
    ("mtx", sparse.coo_matrix),
    ("10x_h5", sparse.csr_matrix),
    ("h5ad", sparse.csr_matrix),
    ("h5ad", sparse.csc_matrix),
    ("h5ad", sparse.coo_matrix.toarray),
]


@pytest.mark.parametrize(("layout", "convert"), STORAGE_FORMATS)
@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(st.lists(ENTRY, min_size=4, max_size=40))
def test_read_matrix_sums_unordered_entries(tmp_path_factory, layout, convert, entries):
    rows, columns, values = zip((2, 1, 1e6), *entries, strict=True)
    counts = sparse.coo_matrix((values, (rows, columns)), (4, 6))
    path = write_matrix(tmp_path_factory.mktemp("matrix"), layout, convert(counts))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "CHUNK_BYTES", 70)
        patch.setattr(hdf5, "BLOCK_ENTRIES", 3)
        actual = read_matrix(path, layout).X
    assert actual.has_canonical_format
    np.testing.assert_array_equal(actual.toarray(), counts.toarray())


def test_import_matrix_sums_duplicates_without_overflow(tmp_path):
    counts = sparse.coo_matrix(([40_000, 40_000], ([0, 0], [1, 1])), (2, 3))
    assert import_matrix(write_matrix(tmp_path, "mtx", counts), "mtx").X[0, 1] == 80_000


@pytest.mark.parametrize(
    "content",
    [
        "%%MatrixMarket matrix coordinate pattern general\n3 3 2\n1 2\n3 1\n",
        "%%MatrixMarket matrix coordinate real symmetric\n% a note\n\n3 3 2\n2 1 4e4\n3 3 7.0\n",
        "%%MatrixMarket matrix array integer general\n3 3\n" + "1\n0\n2\n" * 3,
        MTX_BANNER.replace("\n", "\r\n") + " 3  3  2\r\n1\t2   5\r\n 3 1 6\r\n",
    ],
)
def test_read_matrix_matches_scipy_mmread(tmp_path, content):
    path = write_matrix(tmp_path, "mtx", sparse.eye(3))
    path.write_bytes(content.encode())
    assert (
        read_matrix(path, "mtx").X != sparse.csr_matrix(scipy.io.mmread(path, spmatrix=False)).T
    ).nnz == 0


def test_read_matrix_accepts_mtx_byte_order_mark(tmp_path):
    path = write_matrix(tmp_path, "mtx", sparse.eye(2, 3))
    path.write_text(MTX_BANNER + "3 2 1\n3 1 5\n", "utf-8-sig")
    assert read_matrix(path, "mtx").X.toarray().tolist() == [[0, 0, 5], [0, 0, 0]]


def test_read_matrix_reads_h5ad_before_anndata_0_7(tmp_path):
    with h5py.File(path := tmp_path / "old.h5ad", "w") as file:
        file["obs"] = np.array([("a", 1), ("b", 0)], [("index", "S1"), ("type", "i1")])
        file["var"] = np.array([("x",), ("y",), ("z",)], [("index", "S1")])
        file["uns/type_categories"] = [b"B", b"T"]
        file.create_group("X").update(data=[4.0, 5.0], indices=[2, 0], indptr=[0, 1, 2])
        file["X"].attrs.update(h5sparse_format="csr", h5sparse_shape=(2, 3))
    with pytest.warns(anndata.OldFormatWarning):
        expected = anndata.read_h5ad(path)
    actual = read_matrix(path, "h5ad")
    assert actual.to_df().to_dict() == expected.to_df().to_dict()
    for cells in (actual.obs, read_external_annotations(path)[0]):
        assert cells["type"].to_dict() == {"a": "T", "b": "B"}


@pytest.mark.parametrize(("layout", "convert"), STORAGE_FORMATS)
def test_import_matrix_uses_under_16_bytes_per_entry(tmp_path, monkeypatch, layout, convert):
    monkeypatch.setattr(text, "CHUNK_BYTES", 1 << 14)
    for module in (hdf5, matrices):
        monkeypatch.setattr(module, "BLOCK_ENTRIES", 1 << 12)
    counts = sparse.coo_matrix(np.ones((400, 500)))
    path = write_matrix(tmp_path, layout, convert(counts))
    import_matrix(path, layout)  # loads the kernels
    tracemalloc.start()
    import_matrix(path, layout)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 6 < peak / counts.nnz < 16


def test_read_external_h5ad_finds_counts_in_indexed_layers(tmp_path):
    counts = np.arange(6).reshape(2, 3)
    path = write_matrix(tmp_path, "h5ad", sparse.csr_matrix(np.log1p(counts)))
    with h5py.File(path, "r+") as file:
        keys = np.array(["scaled", "counts"], object)
        anndata.io.write_elem(file, "layers", {"keys": keys, "item_0": -counts, "item_1": counts})
        file["layers"].attrs["encoding-version"] = "0.2.0"
    assert read_external_h5ad(path).X.toarray().tolist() == counts.tolist()


def test_read_matrix_reports_unknown_encoding(tmp_path):
    path = write_matrix(tmp_path, "h5ad", sparse.csr_matrix(np.eye(3)))
    with h5py.File(path, "r+") as file:
        file["obs"].attrs["encoding-version"] = "9.0.0"
    with pytest.raises(InputError, match=r"dataframe.*9\.0\.0"):
        read_matrix(path, "h5ad")
