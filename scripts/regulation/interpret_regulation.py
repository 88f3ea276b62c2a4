from typing import ReadOnly

import numpy as np

from epiweave.io.gene_sets import read_gene_sets
from epiweave.io.results.h5ad import read_result, write_result
from epiweave.io.results.h5mu import read_joint, read_modality, read_modality_counts
from epiweave.io.results.tables import write_table
from epiweave.regulation.interpretation import interpret_models, select_cell_annotations
from epiweave.regulation.potential.predictions import compute_chromatin_differential
from epiweave.runtime.job import Job, run_job
from epiweave.settings import RegulationSettings


class Settings(RegulationSettings):
    seed: ReadOnly[int]


def main(job: Job[Settings]) -> None:
    models, path = read_result(job.input.models), job.input.multiome
    modalities = (read_modality(path, assay, matrix=False) for assay in ("atac", "rna"))
    findings = select_cell_annotations(read_joint(path)[models.obs_names], modalities)
    rna = read_modality_counts(path, "rna", models.obs_names, models.var_names)
    rna.obs["size_factor"] = models.obs["size"]
    gene_sets = read_gene_sets(paths) if (paths := job.input.get_paths("gene_sets")) else None
    hits, rng = (
        job.input.read_optional("hits", read_result),
        np.random.default_rng(job.settings["seed"]),
    )
    tables = interpret_models(models, rna, findings, gene_sets, hits, job.settings, rng)

    for name, table in tables.items():
        for table_path in job.output.get_paths(name):
            write_table(table, table_path)
    differential = compute_chromatin_differential(models, findings.obs["cluster"]).round(3)
    write_table(differential.rename_axis("gene").reset_index(), job.output.differential)
    findings.uns |= tables | {"max_adjusted_p": job.settings["max_adjusted_p"]}
    write_result(findings, job.output.findings)


run_job(main, snakemake)  # type: ignore[name-defined]
