import numpy as np
import pandas as pd
import pytest
import scipy.io
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.assays.atac.matrices import import_matrix, stack_matrices
from epiweave.assays.atac.normalisation import normalise_accessibility_blocks
from epiweave.assays.atac.selection import select_features
from epiweave.errors import InputError
from epiweave.io.input_formats import locate_atac
from epiweave.io.results.h5ad import write_result
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.numerics.sparse import compute_marginal_sums, take_columns
from epiweave.qc.features.sample_matrices import read_sample_matrices
from epiweave.runtime.settings.validation import complete_settings
from reads import build_intervals

COUNTS = np.array([[1, 0, 2], [0, 4, 1]])
PEAKS = [["chr1", 10, 20], ["chr1", 30, 40], ["sc_7-b", 0, 5]]
NAMES = ["{}:{}-{}".format(*peak) for peak in PEAKS]
FILTER = complete_settings({"samples": "s"})["atac"]["filter"]


def write_mtx_directory(directory, values, names=NAMES, features_filename="features.tsv"):
    directory.mkdir(parents=True, exist_ok=True)
    scipy.io.mmwrite(directory / "matrix.mtx", csr_matrix(values))
    (directory / "barcodes.tsv").write_text("a\nb\n")
    (directory / features_filename).write_text("\n".join(names))
    return directory


def read_atac_matrix(path, declared_format=""):
    return import_matrix(*locate_atac(path, declared_format))


def assert_expected_matrix(data):
    assert data.X.toarray().tolist() == COUNTS.tolist()
    assert data.var.to_numpy().tolist() == PEAKS
    assert data.obs["n_counts"].to_dict() == {"a": 3, "b": 5}


@pytest.mark.parametrize("name_format", ["{}:{}-{}", "{}-{}-{}", "{}_{}_{}", "{}\t{}\t{}"])
@pytest.mark.parametrize("values", [COUNTS, COUNTS.T])
def test_import_matrix_accepts_orientations_and_peak_name_formats(tmp_path, values, name_format):
    assert_expected_matrix(
        read_atac_matrix(
            write_mtx_directory(tmp_path, values, [name_format.format(*peak) for peak in PEAKS])
        )
    )


@pytest.mark.parametrize("transposed", [False, True])
def test_import_matrix_reads_h5ad_and_csv_in_both_orientations(tmp_path, transposed):
    table = pd.DataFrame(COUNTS, ["a", "b"], NAMES)
    table = table.T if transposed else table
    write_result(AnnData(table), tmp_path / "m.h5ad")
    table.to_csv(tmp_path / "m.csv")
    assert_expected_matrix(read_atac_matrix(tmp_path / "m.h5ad"))
    assert_expected_matrix(read_atac_matrix(tmp_path / "m.csv"))


def test_import_matrix_accepts_features_without_coordinates(tmp_path):
    data = read_atac_matrix(write_mtx_directory(tmp_path, COUNTS, ["p1", "p2", "p3"]))
    assert list(data.var_names) == ["p1", "p2", "p3"]
    assert data.var.columns.empty


@pytest.mark.parametrize(
    ("values", "names", "message"),
    [
        (COUNTS[:, :2], ["p1", "p2"], "orientation is ambiguous"),
        (COUNTS / 3, NAMES, "expected integer counts"),
        (COUNTS, [*NAMES, "chr2:1-2"], "2 barcodes and 4 features"),
        (COUNTS * 0, NAMES, "empty"),
    ],
)
def test_import_matrix_rejects_invalid_input(tmp_path, values, names, message):
    with pytest.raises(InputError, match=message):
        read_atac_matrix(write_mtx_directory(tmp_path, values, names))


def test_locate_atac_prefers_cell_ranger_fragments_to_matrix(tmp_path):
    rows = ["{}\t{}\t{}".format(*peak) for peak in PEAKS]
    write_mtx_directory(tmp_path / "outs/filtered_peak_bc_matrix", COUNTS.T, rows, "peaks.bed")
    (tmp_path / "outs/possorted_bam.bam").touch()
    assert_expected_matrix(read_atac_matrix(tmp_path))
    for name in ("fragments.tsv.gz", "fragments.tsv.gz.tbi"):
        (tmp_path / "outs" / name).touch()
    assert locate_atac(tmp_path, "") == (tmp_path / "outs/fragments.tsv.gz", "fragments")
    assert locate_atac(tmp_path, "bam") == (tmp_path / "outs/possorted_bam.bam", "bam")
    assert_expected_matrix(read_atac_matrix(tmp_path, "mtx"))


def test_stack_matrices_uses_union_of_merged_peaks(tmp_path):
    first = read_atac_matrix(write_mtx_directory(tmp_path / "one", COUNTS))
    second = read_atac_matrix(
        write_mtx_directory(tmp_path / "other", COUNTS, ["1:15-32", "1:90-99", "sc_7-b:2-9"])
    )
    counts, features = stack_matrices({"one": first, "other": second})
    assert features[["start", "end"]].to_numpy().tolist() == [[10, 40], [90, 99], [0, 9]]
    assert features["unmeasured_in"].tolist() == ["[]", '["one"]', "[]"]
    assert counts[:, [0, 2]].toarray().tolist() == [[1, 2], [4, 1], [1, 2], [0, 1]]
    assert counts[:, 1].toarray().ravel().tolist() == [0, 0, *np.asarray(COUNTS)[:, 1]]


def test_sparse_operations_support_int64_indices():
    int32_matrix, int64_matrix = csr_matrix(COUNTS), csr_matrix(COUNTS)
    int64_matrix.indices, int64_matrix.indptr = (
        int64_matrix.indices.astype(np.int64),
        int64_matrix.indptr.astype(np.int64),
    )
    np.testing.assert_array_equal(compute_marginal_sums(int64_matrix)[1], COUNTS.sum(axis=0))
    assert (take_columns(int64_matrix, np.array([0, 2])) != int32_matrix[:, [0, 2]]).nnz == 0


@pytest.mark.parametrize("binarise", [True, False])
def test_normalisation_matches_dense_formulas(binarise):
    counts = np.random.default_rng(0).poisson(0.7, (30, 40)).astype(np.uint16)
    x = (counts > 0) * 1.0 if binarise else counts * 1.0
    depths, totals = x.sum(axis=1, keepdims=True), x.sum(axis=0)

    def normalise_l2(values):
        return values / np.linalg.norm(values, axis=1, keepdims=True)

    expected = {
        "balanced": normalise_l2(x / np.sqrt(totals + totals.mean() / 10)),
        "tfidf": np.log1p(1e4 * x / depths * 30 / totals),
        "idf": normalise_l2(x * np.log(30 / (x > 0).sum(axis=0))),
        "library_size": np.log1p(x / depths * np.median(depths)),
    }
    for method, values in expected.items():
        actual = normalise_accessibility_blocks(
            RowBlocks.from_matrix(csr_matrix(counts)), method=method, binarise=binarise
        ).load()
        np.testing.assert_allclose(actual.toarray(), values, rtol=1e-5)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"min_cells": 2}, [3, 4, 5, 6]),
        ({"keep": 2}, [5, 6]),
        ({"keep": 0.4, "rank_by": "variability"}, [4, 5]),
        ({"exclude_contigs": []}, [0, 1, 3, 4, 5, 6]),
    ],
)
def test_select_features_applies_filters(settings, expected):
    features = build_intervals(
        [("Y", 0, 9), *(("1", start, start + 10) for start in range(0, 60, 10))]
    )
    n_accessible, blacklist = (
        np.array([50, 1, 50, 5, 40, 55, 99]),
        build_intervals([("chr1", 19, 20)]),
    )
    columns, removed = select_features(features, n_accessible, 100, blacklist, FILTER | settings)
    assert columns.tolist() == expected
    assert sum(removed.values()) == 7 - len(expected)


def test_import_matrix_selects_peaks_and_rejects_gene_only_matrix(tmp_path):
    genes = ["G1\tA\tGene Expression\tchr1\t5\t6", "G2\tB\tGene Expression\t\t-1\t-1"]
    peaks = [f"{name}\t{name}\tPeaks\tchr1\t0\t0" for name in NAMES]
    both = np.vstack([[[7, 7], [7, 7]], COUNTS.T])
    assert_expected_matrix(
        read_atac_matrix(write_mtx_directory(tmp_path / "both", both, genes + peaks))
    )
    with pytest.raises(InputError, match="genes and no peaks"):
        read_atac_matrix(write_mtx_directory(tmp_path / "genes", both[:2], genes))


def test_stack_matrices_accepts_sample_without_cells(tmp_path):
    write_result(read_atac_matrix(write_mtx_directory(tmp_path, COUNTS)), tmp_path / "counts.h5ad")
    cells = pd.DataFrame({"sample": pd.Categorical(["y"], ["x", "y"]), "barcode": "b"})
    counts, _ = stack_matrices(read_sample_matrices(cells, [tmp_path / "counts.h5ad"] * 2))
    assert counts.toarray().tolist() == [[0, 4, 1]]
