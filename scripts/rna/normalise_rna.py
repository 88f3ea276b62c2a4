from typing import NotRequired, ReadOnly, TypedDict

from epiweave.assays.rna.normalisation import select_variable_genes
from epiweave.assays.values import compute_log_values
from epiweave.embedding.private_features import select_embedding_features
from epiweave.io.results.h5ad import read_result, write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.runtime.job import Job, run_job
from epiweave.settings import IntegrationSettings


class Settings(TypedDict):
    n_variable: ReadOnly[int]
    integration: NotRequired[ReadOnly[IntegrationSettings]]


def main(job: Job[Settings]) -> None:
    data, settings = read_result(job.input.filtered), job.settings
    log_values, columns = select_embedding_features(compute_log_values(data), data.obs, data.var)
    variable = select_variable_genes(
        log_values,
        data.obs,
        data.var.iloc[columns],
        settings["n_variable"],
        settings.get("integration"),
    )
    removed = {"less variable genes, from the embedding only": data.n_vars - variable.n_vars}
    variable.uns = add_provenance_step(data.uns, "normalise", settings, removed)
    write_result(variable, job.output.normalised)


run_job(main, snakemake)  # type: ignore[name-defined]
