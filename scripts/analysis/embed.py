from typing import ReadOnly

from epiweave.assays.registry import ASSAYS
from epiweave.embedding.annotation import (
    EmbedStepSettings,
    annotate_embedding,
    select_landmark_rows,
)
from epiweave.io.results.h5ad import count_entries, read_result, read_rows, write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.runtime.job import Job, run_job


class Settings(EmbedStepSettings):
    assay: ReadOnly[str]
    keep_matrices: ReadOnly[bool]


def main(job: Job[Settings]) -> None:
    path, assay = job.input.normalised, ASSAYS[job.settings["assay"]]
    normalised, matrix = read_result(path, matrix=False), read_rows(path)
    landmarks = select_landmark_rows(normalised.n_obs, count_entries(path), job.settings)
    data, resolved_settings = annotate_embedding(normalised, matrix, assay, landmarks, job.settings)
    data.X = matrix.load() if job.settings["keep_matrices"] else None
    data.uns = add_provenance_step(data.uns, "embed", resolved_settings)
    write_result(data, job.output.embedded)


run_job(main, snakemake)  # type: ignore[name-defined]
