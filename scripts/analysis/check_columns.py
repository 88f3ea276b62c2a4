from collections.abc import Mapping, Sequence
from typing import NotRequired, ReadOnly, TypedDict

from epiweave.io.results.h5ad import read_result
from epiweave.qc.metadata.column_checks import check_referenced_columns
from epiweave.runtime.job import Job, run_job
from epiweave.settings import ContrastSettings, IntegrationSettings


class Settings(TypedDict):
    columns: ReadOnly[Sequence[Sequence[str]]]
    contrasts: ReadOnly[Mapping[str, ContrastSettings]]
    integration: NotRequired[ReadOnly[IntegrationSettings]]


def main(job: Job[Settings]) -> None:
    barcodes, settings = read_result(job.input.cells), job.settings
    check_referenced_columns(
        barcodes, settings["columns"], settings["contrasts"], settings.get("integration")
    )
    job.output.marker.touch()


run_job(main, snakemake)  # type: ignore[name-defined]
