from typing import NotRequired, ReadOnly, TypedDict

from epiweave.assays.methylation.calls.store import open_call_store
from epiweave.assays.methylation.counting import aggregate_calls
from epiweave.assays.methylation.spaces import build_methylation_features
from epiweave.genome.feature_space import FeatureSpace
from epiweave.io.results.h5ad import read_result, write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.qc.cell_calling import select_kept_cells
from epiweave.runtime.job import Job, run_job
from epiweave.settings import MethylationCountingSettings, MethylationVariableRegionsSettings


class Settings(TypedDict):
    space: ReadOnly[FeatureSpace]
    counting: ReadOnly[MethylationCountingSettings]
    variable_regions: NotRequired[ReadOnly[MethylationVariableRegionsSettings]]


def main(job: Job[Settings]) -> None:
    cells, context = (
        select_kept_cells(read_result(job.input.cells)),
        job.settings["space"]["context"],
    )
    store = open_call_store(
        cells, job.input.get_paths("chunks"), job.input.get_paths("calls"), context
    )
    kind, features = build_methylation_features(
        store,
        job.settings["space"],
        job.input.get_paths("intervals"),
        job.settings.get("variable_regions"),
    )
    data = aggregate_calls(
        store, features, job.settings["counting"], residuals=kind == "variable_regions"
    )
    data.obs = cells.obs
    data.uns = add_provenance_step(cells.uns, "count", {**job.settings, "counted": kind})
    data.uns |= {"values": "levels", "missing_values": True}
    write_result(data, job.output.counts)


run_job(main, snakemake)  # type: ignore[name-defined]
