from collections.abc import Mapping, Sequence
from typing import ReadOnly, TypedDict

from anndata import AnnData

from epiweave.annotation.gene_signal import attach_clusters
from epiweave.annotation.marker_lists import label_by_markers
from epiweave.annotation.tables import read_marker_lists
from epiweave.assays.registry import ASSAYS
from epiweave.io.results.h5ad import read_result, write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.runtime.job import Job, run_job


class Settings(TypedDict):
    assay: ReadOnly[str]
    markers: ReadOnly[Mapping[str, Sequence[str]]]
    min_confidence: ReadOnly[float]


def main(job: Job[Settings]) -> None:
    data = attach_clusters(
        read_result(job.input.counts), read_result(job.input.cells, matrix=False)
    )
    lists = job.input.read_optional("table", read_marker_lists) or job.settings["markers"]
    assay = ASSAYS[job.settings["assay"]]
    labels, evidence = label_by_markers(data, assay, lists, job.settings["min_confidence"])
    uns = add_provenance_step({"annotation": {"markers": evidence}}, "match_markers", job.settings)
    write_result(AnnData(obs=labels, uns=uns), job.output.labels)


run_job(main, snakemake)  # type: ignore[name-defined]
