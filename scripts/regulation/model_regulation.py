from typing import NotRequired, ReadOnly, TypedDict

import numpy as np
import pandas as pd

from epiweave.io.results.h5ad import write_result
from epiweave.io.results.h5mu import read_modality, read_modality_counts
from epiweave.io.results.provenance import add_provenance_step
from epiweave.io.results.tables import write_table
from epiweave.io.spaces import load_genes
from epiweave.qc.features.feature_lists import select_shared_features
from epiweave.qc.metadata.batches import encode_batches
from epiweave.regulation.potential.pipeline import model_regulation
from epiweave.regulation.potential.predictions import tabulate_cell_scores, tabulate_gene_models
from epiweave.runtime.job import Job, run_job
from epiweave.settings import IntegrationSettings, RegulationSettings


class Settings(TypedDict):
    regulation: ReadOnly[RegulationSettings]
    seed: ReadOnly[int]
    integration: NotRequired[ReadOnly[IntegrationSettings]]


def main(job: Job[Settings]) -> None:
    settings, rng = job.settings["regulation"], np.random.default_rng(job.settings["seed"])
    all_cells = read_modality(job.input.multiome, "atac", matrix=False)
    cells = all_cells.obs_names[np.sort(rng.permutation(all_cells.n_obs)[: settings["max_cells"]])]
    rna, atac = (
        select_shared_features(read_modality_counts(job.input.multiome, assay, cells))
        for assay in ("rna", "atac")
    )
    batches = encode_batches(rna.obs, job.settings.get("integration"))
    models = model_regulation(rna, atac, load_genes(job.input.genes), batches, settings, rng)
    models.uns = add_provenance_step(models.uns, "model_regulation", settings) | {
        "n_paired": all_cells.n_obs
    }
    write_result(models, job.output.models)

    write_table(tabulate_gene_models(models), job.output.genes)
    scores = tabulate_cell_scores(
        models, pd.DataFrame(all_cells.obsm["X_embedding"], all_cells.obs_names)
    )
    write_table(all_cells.obs[["sample", "barcode"]].join(scores), job.output.cells)


run_job(main, snakemake)  # type: ignore[name-defined]
