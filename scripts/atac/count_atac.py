from typing import ReadOnly, TypedDict

from epiweave.assays.atac.matrices import stack_matrices
from epiweave.assays.atac.spaces import count_matrix_space, count_store_space, open_fragment_stores
from epiweave.genome.feature_space import FeatureSpace
from epiweave.io.results.h5ad import read_result, write_elements
from epiweave.io.results.provenance import add_provenance_step
from epiweave.qc.cell_calling import select_kept_cells
from epiweave.qc.features.sample_matrices import read_sample_matrices
from epiweave.runtime.job import Job, run_job


class Settings(TypedDict):
    space: ReadOnly[FeatureSpace]
    counting: ReadOnly[str]


def main(job: Job[Settings]) -> None:
    cells, space = select_kept_cells(read_result(job.input.cells)), job.settings["space"]
    paths, intervals = job.input.get_paths("data"), job.input.get_paths("intervals")
    if "first_fragment" in cells.obs:
        stores = open_fragment_stores(cells, paths)
        counts, obs, var = count_store_space(
            cells.obs, stores, space, intervals, job.settings["counting"]
        )
    else:
        stacked, obs = stack_matrices(read_sample_matrices(cells.obs, paths)), cells.obs
        counts, var = count_matrix_space(*stacked, space, intervals)
    uns = add_provenance_step(cells.uns, "count", job.settings) | {"values": "counts"}
    write_elements(job.output.counts, X=counts, obs=obs, var=var, uns=uns)


run_job(main, snakemake)  # type: ignore[name-defined]
