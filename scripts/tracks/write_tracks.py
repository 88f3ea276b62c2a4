from epiweave.assays.atac.fragments.store import split_stores_by_cluster
from epiweave.assays.atac.spaces import open_fragment_stores
from epiweave.assays.atac.tracks import write_tracks
from epiweave.io.results.h5ad import read_result
from epiweave.runtime.job import Job, run_job
from epiweave.settings import TracksSettings


def main(job: Job[TracksSettings]) -> None:
    cells = read_result(job.input.cells, matrix=False)
    clusters = split_stores_by_cluster(
        open_fragment_stores(cells, job.input.get_paths("stores")), cells.obs["cluster"]
    )
    job.output.directory.mkdir(exist_ok=True)
    write_tracks(clusters, job.output.directory, job.settings)


run_job(main, snakemake)  # type: ignore[name-defined]
