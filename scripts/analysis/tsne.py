from typing import ReadOnly, TypedDict

from anndata import AnnData

from epiweave.embedding.tsne import compute_tsne
from epiweave.io.results.h5ad import read_result, write_result
from epiweave.runtime.job import Job, run_job


class Settings(TypedDict):
    seed: ReadOnly[int]


def main(job: Job[Settings]) -> None:
    data = read_result(job.input.embedded, matrix=False)
    layout = compute_tsne(data.obsm["X_embedding"], job.settings["seed"])
    write_result(AnnData(obs=data.obs[[]], obsm={"X_tsne": layout}), job.output.layout)


run_job(main, snakemake)  # type: ignore[name-defined]
