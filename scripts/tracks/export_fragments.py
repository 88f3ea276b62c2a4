from epiweave.assays.atac.fragments.exporting import export_fragments
from epiweave.assays.atac.fragments.store import split_stores_by_cluster
from epiweave.assays.atac.spaces import open_fragment_stores
from epiweave.io.results.h5ad import read_result
from epiweave.runtime.job import Job, run_job


def main(job: Job[None]) -> None:
    cells = read_result(job.input.cells, matrix=False)
    clusters = split_stores_by_cluster(
        open_fragment_stores(cells, job.input.get_paths("stores")), cells.obs["cluster"]
    )
    job.output.directory.mkdir(exist_ok=True)
    paths = (job.output.directory / f"cluster_{name}.fragments.tsv.gz" for name in clusters)
    export_fragments(dict(zip(paths, clusters.values(), strict=True)))


run_job(main, snakemake)  # type: ignore[name-defined]
