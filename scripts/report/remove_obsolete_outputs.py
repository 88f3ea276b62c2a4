from epiweave.runtime.job import Job, run_job
from epiweave.runtime.outputs.obsolete import remove_obsolete_files


def main(job: Job[None]) -> None:
    remove_obsolete_files(**snakemake.params.obsolete_files)  # type: ignore[name-defined]
    job.output.marker.touch()


run_job(main, snakemake)  # type: ignore[name-defined]
