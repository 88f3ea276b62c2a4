import fcntl
import gzip
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from epiweave.io.matrices.external_h5ad import read_external_h5ad
from epiweave.io.matrices.reader import read_matrix
from epiweave.io.results import csr_storage
from epiweave.io.results.h5ad import read_result, read_rows, write_elements, write_result
from epiweave.numerics import row_blocks
from epiweave.numerics.parallel import THREADS
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.numerics.sparse import compute_marginal_sums


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(csr_storage, "HDF5_CHUNK_SIZE", 64)
    monkeypatch.setattr(row_blocks, "BLOCK_ENTRIES", 100)
    token = THREADS.set(2)
    yield
    THREADS.reset(token)


def build_random_anndata(dtype, density=0.3):
    rng = np.random.default_rng(0)
    dense = (rng.integers(1, 60_000, (70, 40)) * (rng.random((70, 40)) < density)).astype(dtype)
    dense[[0, 33, 69]] = 0
    data = anndata.AnnData(sparse.csr_matrix(dense), layers={"twice": sparse.csr_matrix(2 * dense)})
    return data, dense


@pytest.mark.parametrize("density", [0, 0.01, 0.3])
@pytest.mark.parametrize("dtype", [np.uint16, np.float32, np.float64])
def test_write_result_round_trips_through_anndata(tmp_path, dtype, density):
    data, dense = build_random_anndata(dtype, density)
    write_result(data, tmp_path / "x.h5ad")
    for actual in (anndata.read_h5ad(tmp_path / "x.h5ad"), read_result(tmp_path / "x.h5ad")):
        assert actual.X.dtype == dtype
        np.testing.assert_array_equal(actual.X.toarray(), dense)
        np.testing.assert_array_equal(actual.layers["twice"].toarray(), 2 * dense)


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_read_result_reads_anndata_output(tmp_path, compression):
    data, dense = build_random_anndata(np.float32)
    data.uns["format_version"] = 1
    data.write_h5ad(tmp_path / "x.h5ad", compression=compression)
    np.testing.assert_array_equal(read_result(tmp_path / "x.h5ad").X.toarray(), dense)


@pytest.mark.parametrize("rows", [[], [69], [3, 4, 60], [60, 3, 33], list(range(70))])
def test_read_result_selects_cells_in_order(tmp_path, rows):
    data, dense = build_random_anndata(np.uint16)
    write_result(data, tmp_path / "x.h5ad")
    actual = read_result(tmp_path / "x.h5ad", cells=data.obs_names[rows])
    assert list(actual.obs_names) == list(map(str, rows))
    np.testing.assert_array_equal(actual.X.toarray(), dense[rows])
    np.testing.assert_array_equal(actual.layers["twice"].toarray(), 2 * dense[rows])


def test_stored_matrix_margins_match_dense_sums(tmp_path):
    data, dense = build_random_anndata(np.uint16)
    write_result(data, tmp_path / "x.h5ad")
    by_row, by_column = compute_marginal_sums(read_rows(tmp_path / "x.h5ad"))
    np.testing.assert_array_equal(by_row, dense.sum(axis=1))
    np.testing.assert_array_equal(by_column, dense.sum(axis=0))


def test_write_elements_promotes_dtype_for_later_block(tmp_path):
    data, dense = build_random_anndata(np.uint16)
    large = sparse.csr_matrix(np.full((1, 40), 80_000, np.uint32))
    blocks = RowBlocks([(70, lambda: data.X), (1, lambda: large)], 40)
    cells = pd.DataFrame(index=list(map(str, range(71))))
    write_elements(tmp_path / "x.h5ad", X=blocks, obs=cells, var=data.var, uns={})
    expected = np.vstack([dense, large.toarray()])
    np.testing.assert_array_equal(anndata.read_h5ad(tmp_path / "x.h5ad").X.toarray(), expected)
    with h5py.File(tmp_path / "x.h5ad") as file:
        assert set(file["X"]) == {"data", "indices", "indptr"}


def test_read_result_reads_format_version_1(tmp_path):
    """Read the first release's `write_result` output: format version 1, uncompressed."""
    path = tmp_path / "x.h5ad"
    path.write_bytes(gzip.decompress(Path(__file__).with_name("format_1.h5ad.gz").read_bytes()))
    actual, expected = read_result(path), anndata.read_h5ad(path)
    assert actual.layers["counts"].toarray().tolist() == [[1, 0], [0, 0], [3, 400]]
    for slot in ("layers", "obsm", "obsp", "varm"):
        assert getattr(actual, slot).keys() == getattr(expected, slot).keys() != set()
        for key, values in getattr(expected, slot).items():
            assert not (getattr(actual, slot)[key] != values).sum()
    assert (read_rows(path).load() != expected.X).nnz == (actual.X != expected.X).nnz == 0
    assert actual.obs.equals(expected.obs)
    assert actual.var.equals(expected.var)
    assert actual.uns == expected.uns
    assert read_result(path, cells=actual.obs_names[[2]]).layers["counts"].sum() == 403


def test_readers_open_locked_file(tmp_path):
    """Hold a lock, so that HDF5 locking fails as on a network file system without locks."""
    data, dense = build_random_anndata(np.uint16)
    write_result(data, path := tmp_path / "x.h5ad")
    path.chmod(0o444)
    with open(path) as locked_file:
        fcntl.flock(locked_file, fcntl.LOCK_EX)
        with pytest.raises(OSError, match="lock"):
            h5py.File(path, locking=True)
        for actual in (
            read_result(path),
            read_matrix(path, "h5ad"),
            read_external_h5ad(path),
        ):
            np.testing.assert_array_equal(actual.X.toarray(), dense)


def test_read_result_supports_64_bit_indptr(tmp_path):
    """Leave the first row's 2**31 values unwritten, so that they use no disk space."""
    write_result(anndata.AnnData(sparse.csr_matrix((2, 9))), path := tmp_path / "x.h5ad")
    with h5py.File(path, "r+") as file:
        del file["X/indptr"], file["X/data"], file["X/indices"]
        file["X/indptr"] = [0, 2**31, 2**31 + 2]
        for name, last in (("data", [5, 6]), ("indices", [1, 8])):
            file["X"].create_dataset(name, (2**31 + 2,), np.int32, chunks=(99,))[-2:] = last
    actual = read_result(path, cells=pd.Index(["1"]))
    assert actual.X.toarray().tolist() == [[0, 5, 0, 0, 0, 0, 0, 0, 6]]
