import anndata
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix

from epiweave.assays.atac.matrices import import_matrix
from epiweave.assays.rna.matrices import import_expression
from epiweave.errors import InputError
from epiweave.io.cytosines.reader import CytosineFile
from epiweave.io.matrices.external_h5ad import read_external_h5ad
from epiweave.numerics.sparse import cast_counts


def write_counts(directory, layout, first_row):
    table = pd.DataFrame([[*first_row, 1], [1, 2, 3]], ["c1", "c2"], ["g1", "g2", "g3"], float)
    path = directory / f"matrix.{layout}"
    if layout == "h5ad":
        anndata.AnnData(table).write_h5ad(path)
    elif layout == "mtx":
        entries = "".join(f"{value}\n" for value in table.to_numpy().ravel())
        path.write_text(f"%%MatrixMarket matrix array real general\n3 2\n{entries}")
        (directory / "barcodes.tsv").write_text("\n".join(table.index))
        (directory / "features.tsv").write_text("\n".join(table.columns))
    else:
        table.to_csv(path)
    return path


@pytest.mark.parametrize("layout", ["h5ad", "mtx", "cells_by_features"])
@pytest.mark.parametrize(
    ("first_row", "message"),
    [([1e30, 1], "1e\\+30 is too large"), ([2**32, 1], "too large"), ([2e9, 2e9], "sum to 4e")],
)
def test_import_rejects_out_of_range_counts(tmp_path, layout, first_row, message):
    path = write_counts(tmp_path, layout, first_row)
    with pytest.raises(InputError, match=message):
        import_expression(path, layout, "counts")
    with pytest.raises(InputError, match=message):
        import_matrix(path, layout)


def test_read_external_h5ad_rejects_out_of_range_counts(tmp_path):
    with pytest.raises(InputError, match="too large for a count"):
        read_external_h5ad(write_counts(tmp_path, "h5ad", [1e30, 1]))


@pytest.mark.parametrize("counts", ["1e30\t1", f"{2**64 + 1}\t1", f"{2**31 - 1}\t1"])
def test_cytosine_file_rejects_out_of_range_counts(tmp_path, counts):
    path = tmp_path / "cell.cov"
    path.write_text(f"chr1\t5\t5\t50\t1\t1\nchr1\t9\t9\t100\t{counts}\n")
    with pytest.raises(InputError, match="line 2"):
        list(CytosineFile(path).iter_batches())


@pytest.mark.parametrize("count", [1, 2**16, 2**32])
def test_compact_counts_does_not_overflow(count):
    assert cast_counts(csr_matrix(np.array([[count]])))[0, 0] == count
