from typing import ReadOnly, TypedDict

from epiweave.assays.registry import ASSAYS
from epiweave.differential.contrasts import compute_contrast_table
from epiweave.differential.markers import extract_raw_values
from epiweave.io.results.h5ad import read_result
from epiweave.io.results.tables import write_table
from epiweave.runtime.job import Job, run_job
from epiweave.settings import ContrastSettings


class Settings(TypedDict):
    assay: ReadOnly[str]
    name: ReadOnly[str]
    contrast: ReadOnly[ContrastSettings]
    test: ReadOnly[str]


def main(job: Job[Settings]) -> None:
    data = extract_raw_values(read_result(job.input.final))
    settings, assay = job.settings, ASSAYS[job.settings["assay"]]
    table = compute_contrast_table(
        data, assay, settings["name"], settings["contrast"], settings["test"]
    )
    write_table(table, job.output.table)


run_job(main, snakemake)  # type: ignore[name-defined]
