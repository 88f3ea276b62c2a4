import gzip

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.io
from scipy.sparse import csr_matrix

from epiweave.assays.atac.matrices import import_matrix
from epiweave.assays.rna.matrices import import_expression, stack_expression
from epiweave.errors import InputError
from epiweave.io.input_formats import locate_rna
from projects import SHARED_DATA, needs_shared_data

CELL_RANGER = SHARED_DATA / "rna/cellranger_outputs"
TABLE = pd.DataFrame(
    [[1, 0, 2], [0, 5, 0], [3, 0, 70_000], [0, 1, 1]],
    index=["ACTB", "NA", "TBCE", "TBCE"],
    columns=["01", "b", "c d"],
)
UNIQUE_GENE_NAMES = ["ACTB", "NA", "TBCE", "TBCE-1"]


def load_expression(path, values="counts", declared_format=""):
    return import_expression(*locate_rna(path, declared_format), values)


def assert_matches_table(data):
    assert (list(data.obs_names), list(data.var_names)) == (list(TABLE), UNIQUE_GENE_NAMES)
    np.testing.assert_array_equal(data.X.toarray(), TABLE.T)


def write_h5ad(path, matrix, genes=UNIQUE_GENE_NAMES, **slots):
    cells, var = (pd.DataFrame(index=pd.Index(n, dtype=object)) for n in (TABLE.columns, genes))
    anndata.AnnData(np.array(matrix), cells, var, **slots).write_h5ad(path)
    return path


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.csv", {}),
        ("a.tsv.gz", {"sep": "\t"}),
        ("excel.csv", {"sep": ";", "encoding": "utf-8-sig", "lineterminator": "\r\n"}),
        ("comma.csv", {"sep": ";", "decimal": ",", "float_format": "%.1f"}),
        ("from_r.txt", {"sep": " ", "index_label": False, "quoting": 2}),
    ],
)
def test_import_reads_dense_table_dialects(tmp_path, name, options, transposed):
    (TABLE.T if transposed else TABLE).astype(float).to_csv(tmp_path / name, **options)
    assert_matches_table(load_expression(tmp_path / name))


@pytest.mark.parametrize("title", ["Counts, of May\n\n", "Counts;;;\n;;;\n", "# by STAR; v2\n"])
def test_import_skips_title_and_empty_rows(tmp_path, title):
    (tmp_path / "a.csv").write_text(title + TABLE.to_csv(sep=";") + ";;;\n__no_feature;9;9;9\n")
    assert_matches_table(load_expression(tmp_path / "a.csv"))


def test_import_requires_format_for_ambiguous_orientation(tmp_path):
    TABLE.rename({"ACTB": "x"}).to_csv(tmp_path / "a.csv")
    with pytest.raises(InputError, match="features_by_cells"):
        load_expression(tmp_path / "a.csv")
    assert list(
        load_expression(tmp_path / "a.csv", declared_format="features_by_cells").obs_names
    ) == list(TABLE)
    TABLE.rename({"ACTB": "x"}).to_csv(tmp_path / "a.csv", index_label="Gene")
    assert list(load_expression(tmp_path / "a.csv").obs_names) == list(TABLE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,symbol,a,b\nENSG1,ACTB,1,2\n", "column 2 contains text"),
        (",a,b\nACTB,1,\nB,1,2\n", "missing"),
        (",a,a\nACTB,1,2\n", "duplicate barcodes"),
        (",a,b\nACTB,-1,2\n", "negative"),
        (",a,b\nACTB,0.5,2\n", "set rna.values"),
        (",a,b\nchr1:1-20,1,2\n", "no genes"),
        (",a,b,c,d\nACTB,1,2\n", "header has 5"),
        (",a,b\n", "cannot be read"),
    ],
)
def test_import_reports_cause_of_invalid_input(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        load_expression(tmp_path / "a.csv")


def test_import_reads_geo_directory(tmp_path):
    with gzip.open(tmp_path / "GSM1_matrix.mtx.gz", "wb") as file:
        scipy.io.mmwrite(file, csr_matrix(TABLE))
    (tmp_path / "GSM1_barcodes.tsv").write_text("\n".join(TABLE))
    rows = (f"id{number}\t{name}\n" for number, name in enumerate(TABLE.index))
    (tmp_path / "GSM1_genes.tsv").write_text("".join(rows))
    assert_matches_table(load_expression(tmp_path))


def test_values_setting_selects_layer(tmp_path):
    counts = TABLE.T.to_numpy()
    path = write_h5ad(tmp_path / "a.h5ad", np.log1p(counts), layers={"counts": counts})
    assert_matches_table(load_expression(path))
    np.testing.assert_allclose(
        load_expression(path, "log").X.toarray(), np.log1p(counts), rtol=1e-6
    )
    with pytest.raises(InputError, match="too large for a logarithm"):
        load_expression(write_h5ad(tmp_path / "b.h5ad", counts), "log")


def test_import_drops_untyped_peaks(tmp_path):
    path = write_h5ad(tmp_path / "a.h5ad", TABLE.T, ["A", "chr1:5-10", "RP11-34-1", "B"])
    assert list(load_expression(path).var_names) == ["A", "RP11-34-1", "B"]


def test_stack_expression_matches_genes_by_id():
    def build_sample(values, names, ids):
        return anndata.AnnData(csr_matrix([values]), var=pd.DataFrame({"feature_id": ids}, names))

    old = build_sample([1, 2, 3], ["SEPT1", "A", "B"], ["e1", "e2", "e3"])
    new = build_sample([20, 10], ["A", "SEPTIN1"], ["e2", "e1"])
    matrix, genes = stack_expression({"old": old, "new": new})
    assert matrix.toarray().tolist() == [[1, 2, 3], [10, 20, 0]]
    assert list(genes.index) == ["SEPT1", "A", "B"]
    assert genes["unmeasured_in"].tolist() == ["[]", "[]", '["new"]']


@needs_shared_data
@pytest.mark.parametrize(
    ("version", "directory", "file"),
    [
        ("1.2.0", "filtered_gene_bc_matrices", "filtered_gene_bc_matrices_h5.h5"),
        ("3.0.0", "filtered_feature_bc_matrix", "filtered_feature_bc_matrix.h5"),
    ],
)
def test_cell_ranger_import_matches_scanpy(version, directory, file):
    import scanpy

    outs = CELL_RANGER / "scanpy" / version
    expected = scanpy.read_10x_h5(outs / file)
    for data in map(load_expression, (outs, outs / directory, outs / file)):
        assert list(data.var["feature_id"]) == list(expected.var["gene_ids"])
        assert list(data.obs_names) == list(expected.obs_names)
        assert (data.X != expected.X).nnz == 0


@needs_shared_data
def test_import_concatenates_multiple_genomes():
    assert load_expression(CELL_RANGER / "scanpy/1.2.0/multiple_genomes.h5").n_vars == 2 * 343


def test_import_splits_multiome_by_feature_type(tmp_path):
    scipy.io.mmwrite(tmp_path / "matrix.mtx", csr_matrix(TABLE))
    (tmp_path / "barcodes.tsv").write_text("\n".join(TABLE))
    kinds = ["A\tGene Expression", "chr1:1-9\tPeaks", "CD3\tAntibody Capture", "B\tGene Expression"]
    (tmp_path / "features.tsv").write_text("".join(f"{n}\t{k}\n" for n, k in enumerate(kinds)))
    assert list(load_expression(tmp_path).var_names) == ["A", "B"]
    assert list(import_matrix(tmp_path / "matrix.mtx", "mtx").var_names) == ["chr1:1-9"]
