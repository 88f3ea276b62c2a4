from typing import ReadOnly

import numpy as np

from epiweave.embedding.topics.annotation import TopicStepSettings, fit_topic_anndata
from epiweave.io.results.h5ad import read_annotation, read_rows, write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.qc.features.feature_lists import clear_unshared_columns, select_space_index
from epiweave.runtime.job import Job, run_job


class Settings(TopicStepSettings):
    min_peaks: ReadOnly[int]


def main(job: Job[Settings]) -> None:
    index = select_space_index(read_rows(job.input.counts).width, job.settings["min_peaks"])
    path = job.input.get_paths("counts")[index]
    counts, clustered = read_annotation(path), read_annotation(job.input.clustered)
    rows = np.flatnonzero(counts.obs_names.isin(clustered.obs_names))
    cells = clustered.obs.loc[counts.obs_names[rows]]
    matrix = clear_unshared_columns(read_rows(path), counts.var)
    result = fit_topic_anndata(matrix[rows], cells, counts.var, job.settings)
    result.uns["provenance"] = clustered.uns["provenance"]
    result.uns = add_provenance_step(result.uns, "topics", job.settings)
    write_result(result, job.output.topics)


run_job(main, snakemake)  # type: ignore[name-defined]
