from collections.abc import Sequence
from typing import ReadOnly, TypedDict

from epiweave.io.results.h5ad import read_result
from epiweave.qc.cell_calling import is_kept
from epiweave.runtime.job import Job, run_job
from epiweave.settings import TrajectoryRootSettings
from epiweave.trajectory.endpoints import find_assays_with_root


class Settings(TypedDict):
    assays: ReadOnly[Sequence[str]]
    root: ReadOnly[TrajectoryRootSettings]


def main(job: Job[Settings]) -> None:
    paths = zip(job.settings["assays"], job.input.get_paths("qc"), strict=True)
    barcodes = {assay: read_result(path).obs for assay, path in paths}
    cells = {
        assay: assay_barcodes[is_kept(assay_barcodes)] for assay, assay_barcodes in barcodes.items()
    }
    assays = find_assays_with_root(cells, job.settings["root"])
    job.output.assays.write_text("".join(f"{assay}\n" for assay in assays), encoding="utf-8")


run_job(main, snakemake)  # type: ignore[name-defined]
