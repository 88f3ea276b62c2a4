from collections.abc import Sequence
from typing import ReadOnly, TypedDict

from epiweave.assays.registry import ASSAYS
from epiweave.clustering.annotation import cluster_embedded_cells, drop_clusters
from epiweave.embedding.profiles import Profiles, ProfileSettings
from epiweave.io.results.h5ad import read_result, read_rows, write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.io.results.tables import write_table
from epiweave.qc.metadata.batches import load_batch_groups
from epiweave.runtime.job import Job, run_job
from epiweave.settings import ClusteringSettings


class Settings(TypedDict):
    assay: ReadOnly[str]
    clustering: ReadOnly[ClusteringSettings]
    drop: ReadOnly[Sequence[int]]
    profiles: ReadOnly[ProfileSettings]
    seed: ReadOnly[int]


def main(job: Job[Settings]) -> None:
    settings, assay = job.settings, ASSAYS[job.settings["assay"]]
    embedded, normalised = (
        read_result(job.input.embedded),
        read_result(job.input.normalised, matrix=False),
    )
    profiles = Profiles.from_anndata(
        normalised, assay, settings["profiles"], load_batch_groups(embedded.uns)
    )
    data, pairs = cluster_embedded_cells(
        embedded,
        assay,
        profiles,
        read_rows(job.input.normalised),
        settings["clustering"],
        settings["seed"],
    )
    write_table(pairs, job.output.pairs)
    data, removed = drop_clusters(data, settings["drop"])
    data.uns = add_provenance_step(data.uns, "cluster", settings, removed)
    write_result(data, job.output.clustered)


run_job(main, snakemake)  # type: ignore[name-defined]
