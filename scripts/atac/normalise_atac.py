from typing import ReadOnly

from epiweave.assays.atac.normalisation import (
    estimate_background_cell_count,
    normalise_accessibility_blocks,
)
from epiweave.embedding.private_features import select_embedding_features
from epiweave.genome.feature_space import FeatureSpace
from epiweave.io.results.h5ad import read_result, read_rows, write_elements
from epiweave.io.results.provenance import add_provenance_step
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.qc.features.feature_lists import find_shared_features
from epiweave.runtime.job import Job, run_job
from epiweave.settings import AtacNormalisationSettings


class Settings(AtacNormalisationSettings):
    space: ReadOnly[FeatureSpace]


def main(job: Job[Settings]) -> None:
    data = read_result(job.input.filtered, matrix=False)
    settings = job.settings
    background = estimate_background_cell_count(data.uns["feature_coverage"], settings["space"])
    counts = read_rows(job.input.filtered)
    if not find_shared_features(data.var).all():
        matrix, columns = select_embedding_features(counts.load(), data.obs, data.var)
        counts, data = RowBlocks.from_matrix(matrix), data[:, columns]
    values = normalise_accessibility_blocks(
        counts, method=settings["method"], binarise=settings["binarise"], background=background
    )
    uns = add_provenance_step(data.uns, "normalise", job.settings)
    write_elements(job.output.normalised, X=values, obs=data.obs, var=data.var, uns=uns)


run_job(main, snakemake)  # type: ignore[name-defined]
