from typing import ReadOnly

import numpy as np

from epiweave.covariation.programme import find_programme
from epiweave.io.results.h5ad import read_result, write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.io.results.tables import write_table
from epiweave.io.tables import read_barcodes
from epiweave.qc.features.feature_lists import select_shared_features
from epiweave.runtime.job import Job, run_job
from epiweave.settings import CovariationSettings


class Settings(CovariationSettings):
    seed: ReadOnly[int]


def main(job: Job[Settings]) -> None:
    data = select_shared_features(read_result(job.input.filtered))
    rng = np.random.default_rng(job.settings["seed"])
    gene_list = job.input.read_optional("listed", read_barcodes)
    programme, genes = find_programme(data, gene_list, job.settings, rng)
    missing_counts = (
        {"listed genes that the data lack": len(gene_list) - programme.n_vars} if gene_list else {}
    )
    programme.uns = add_provenance_step(
        {"provenance": data.uns["provenance"]}, "programme", job.settings, missing_counts
    )
    write_result(programme, job.output.programme)
    write_table(genes.reset_index(names="gene"), job.output.table)
    kept_genes = programme.var_names[programme.var["is_kept"]]
    job.output.genes.write_text("".join(f"{gene}\n" for gene in kept_genes), encoding="utf-8")


run_job(main, snakemake)  # type: ignore[name-defined]
