from typing import ReadOnly, TypedDict

import pandas as pd
from anndata import AnnData

from epiweave.assays.methylation.calls.store import open_call_store
from epiweave.assays.methylation.regions.differential import (
    annotate_differential_regions,
    find_differential_regions,
)
from epiweave.io.results.h5ad import read_result, write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.io.results.tables import write_table
from epiweave.io.spaces import load_genes
from epiweave.qc.metadata.contrast_groups import assign_contrast_groups
from epiweave.runtime.job import Job, run_job
from epiweave.settings import ContrastSettings, MethylationDifferentialRegionsSettings


class Settings(TypedDict):
    name: ReadOnly[str]
    contrast: ReadOnly[ContrastSettings]
    context: ReadOnly[str]
    differential_regions: ReadOnly[MethylationDifferentialRegionsSettings]
    seed: ReadOnly[int]


def main(job: Job[Settings]) -> None:
    cells, settings = read_result(job.input.cells, matrix=False), job.settings
    contrast, scan_settings = settings["contrast"], settings["differential_regions"]
    groups = assign_contrast_groups(cells.obs, settings["name"], contrast)
    in_a = pd.Series(groups == 0, cells.obs_names)[groups >= 0]
    contrast_cells = AnnData(obs=in_a.to_frame("in_a"), uns=cells.uns)
    chunks, calls = job.input.get_paths("chunks"), job.input.get_paths("calls")
    store = open_call_store(contrast_cells, chunks, calls, settings["context"])
    regions = find_differential_regions(store, in_a.to_numpy(), scan_settings, settings["seed"])
    genes = job.input.read_optional("genes", load_genes)
    regions = annotate_differential_regions(
        regions, contrast, genes, scan_settings["max_adjusted_p"]
    )

    write_table(regions[regions["significant"]].drop(columns="significant"), job.output.table)
    uns = add_provenance_step({}, "differential_regions", settings)
    write_result(AnnData(obs=contrast_cells.obs, var=regions, uns=uns), job.output.candidates)


run_job(main, snakemake)  # type: ignore[name-defined]
