"""Writing of a cell-by-feature matrix in each supported format."""

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData

from reads import format_tsv

MTX_BANNER = "%%MatrixMarket matrix coordinate integer general\n"


def generate_axis_names(counts):
    return (
        [f"{kind}{n}" for n in range(size)] for kind, size in zip("cf", counts.shape, strict=True)
    )


def write_matrix(directory, layout, counts):
    """Write `counts`, preserving its entry order, duplicate entries and dtype."""
    cells, features = generate_axis_names(counts)
    if layout == "h5ad":
        tables = (pd.DataFrame(index=pd.Index(index, dtype=object)) for index in (cells, features))
        AnnData(counts, *tables).write_h5ad(path := directory / "matrix.h5ad")
    elif layout == "10x_h5":
        with h5py.File(path := directory / "matrix.h5", "w") as file:
            group = file.create_group("matrix")
            group.update(data=counts.data, indices=counts.indices.astype(np.int64))
            group.update(indptr=counts.indptr, shape=counts.shape[::-1], barcodes=cells)
            group.create_group("features").update(id=features, name=features, feature_type=features)
    else:
        (directory / "barcodes.tsv").write_text("\n".join(cells))
        (directory / "features.tsv").write_text(format_tsv(zip(features, features, strict=True)))
        entries = counts.T.tocoo()
        lines = zip(entries.row + 1, entries.col + 1, entries.data, strict=True)
        text = format_tsv([(*entries.shape, entries.nnz), *lines]).replace("\t", " ")
        (path := directory / "matrix.mtx").write_text(MTX_BANNER + text)
    return path
