from collections.abc import Sequence
from typing import ReadOnly, TypedDict

from epiweave.embedding.topics.tables import correlate_topics, tabulate_compositions
from epiweave.io.results.h5mu import read_modality
from epiweave.io.results.tables import write_table
from epiweave.runtime.job import Job, run_job


class Settings(TypedDict):
    assays: ReadOnly[Sequence[str]]


def main(job: Job[Settings]) -> None:
    proportions = {
        assay: tabulate_compositions(read_modality(job.input.multiome, assay, matrix=False))
        for assay in job.settings["assays"]
    }
    write_table(correlate_topics(proportions), job.output.table)


run_job(main, snakemake)  # type: ignore[name-defined]
