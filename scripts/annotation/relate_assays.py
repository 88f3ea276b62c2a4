from collections.abc import Sequence
from typing import ReadOnly, TypedDict

from epiweave.annotation.features import locate_features, tabulate_nearest_features
from epiweave.annotation.shared_markers import tabulate_shared_markers
from epiweave.assays.registry import ASSAYS
from epiweave.io.matrices.external_h5ad import read_external_annotations
from epiweave.io.results.tables import read_markers, write_table
from epiweave.io.spaces import load_genes
from epiweave.runtime.job import Job, run_job


class Settings(TypedDict):
    assays: ReadOnly[Sequence[str]]
    distance: ReadOnly[int]


def main(job: Job[Settings]) -> None:
    genes, cells, features, markers = load_genes(job.input.genes), {}, {}, {}
    inputs = job.settings["assays"], job.input.get_paths("final"), job.input.get_paths("markers")
    for assay, path, table in zip(*inputs, strict=True):
        cells[assay], assay_features = read_external_annotations(path)
        features[assay] = locate_features(assay_features, genes)
        markers[assay] = read_markers(table)
    shared_markers = tabulate_shared_markers(markers, cells, ASSAYS, job.settings["distance"])
    write_table(shared_markers, job.output.markers)
    write_table(tabulate_nearest_features(features), job.output.nearest)


run_job(main, snakemake)  # type: ignore[name-defined]
