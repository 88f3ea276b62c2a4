"""Time and memory to import each matrix format, at a fraction of the mouse atlas's size."""

import argparse
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from anndata import AnnData
from scipy.sparse import csr_matrix, spmatrix

from harness import create_project, read_job_costs, run_workflow

N_CELLS, N_PEAKS, N_ACCESSIBLE_PEAKS = 81_173, 436_206, 5_000
IMPORTED = "imported/atac/atlas.counts.h5ad"
PEAKS = [f"chr1:{start}-{start + 500}" for start in range(0, 1_000 * N_PEAKS, 1_000)]


def simulate_matrix(n_cells: int) -> csr_matrix:
    rng, step = np.random.default_rng(0), N_PEAKS // N_ACCESSIBLE_PEAKS
    columns = rng.integers(0, step, (n_cells, N_ACCESSIBLE_PEAKS)) + step * np.arange(
        N_ACCESSIBLE_PEAKS
    )
    arrays = (
        rng.integers(1, 4, columns.size),
        columns.ravel(),
        N_ACCESSIBLE_PEAKS * np.arange(n_cells + 1),
    )
    return csr_matrix(arrays, (n_cells, N_PEAKS))


def build_barcodes(counts: spmatrix) -> list[str]:
    return [f"cell{number}" for number in range(counts.shape[0])]


def write_matrix_market(path: Path, counts: spmatrix) -> None:
    path.with_name("barcodes.tsv").write_text("\n".join(build_barcodes(counts)))
    path.with_name("features.tsv").write_text("\n".join(PEAKS))
    entries = counts.tocoo()
    table = pa.table([entries.col + 1, entries.row + 1, entries.data], ["peak", "cell", "count"])
    with open(path, "wb") as file:
        file.write(b"%%MatrixMarket matrix coordinate integer general\n")
        file.write(b"%d %d %d\n" % (*counts.shape[::-1], counts.nnz))
        options = pyarrow.csv.WriteOptions(include_header=False, delimiter=" ")
        pyarrow.csv.write_csv(table, file, options)


def write_10x(path: Path, counts: spmatrix) -> None:
    with h5py.File(path, "w") as file:
        group = file.create_group("matrix")
        group.update(data=counts.data, indices=counts.indices.astype(np.int64))
        group.update(
            indptr=counts.indptr, shape=counts.shape[::-1], barcodes=build_barcodes(counts)
        )
        features = {"id": PEAKS, "name": PEAKS, "feature_type": ["Peaks"] * N_PEAKS}
        group.create_group("features").update(features)


def write_h5ad(path: Path, counts: spmatrix) -> None:
    tables = (pd.DataFrame(index=names) for names in (build_barcodes(counts), PEAKS))
    AnnData(counts.astype(np.float64), *tables).write_h5ad(path)


CASES = {
    "Matrix Market, by cell": (write_matrix_market, "matrix.mtx", "csr"),
    "Matrix Market, by peak": (write_matrix_market, "matrix.mtx", "csc"),
    "10x HDF5": (write_10x, "matrix.h5", "csr"),
    "h5ad, by cell": (write_h5ad, "matrix.h5ad", "csr"),
    "h5ad, by peak": (write_h5ad, "matrix.h5ad", "csc"),
}


def measure_import(directory: Path, case: str, counts: csr_matrix) -> pd.Series:
    write, name, order = CASES[case]
    write(directory / name, counts.asformat(order))
    rows = [{"sample": "atlas", "assay": "atac", "path": directory / name}]
    run_workflow(project := create_project(directory / "project", rows), IMPORTED)
    (directory / name).unlink()
    return read_job_costs(project).iloc[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="output directory for data and runs")
    parser.add_argument("--share", type=float, default=0.05, help="fraction of the atlas's cells")
    arguments = parser.parse_args()
    (directory := arguments.directory.absolute()).mkdir(parents=True, exist_ok=True)
    counts = simulate_matrix(round(arguments.share * N_CELLS))
    costs = pd.DataFrame({case: measure_import(directory, case, counts) for case in CASES}).T
    print(f"{counts.nnz:,} entries", costs.to_string(float_format="{:.2f}".format), sep="\n")


if __name__ == "__main__":
    main()
