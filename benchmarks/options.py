"""Time and memory of each non-default method, compared with its step's default."""

import argparse
import json
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import pandas as pd

import rna_speed
from harness import create_project, read_job_costs, run_workflow
from methylation import create_methylation_project
from methylation_data import ensure_methylation_data
from scale_data import SHALLOW, create_donors_project, ensure_donor_sample, ensure_peak_matrix


class Step(NamedTuple):
    """`log` is the job that is timed, and `options` are tried one at a time."""

    log: str
    target: str
    options: dict[str, list]


TESTS = "negative_binomial stratified_wilcoxon wilcoxon moderated_t hurdle permuted_hurdle logistic"
# Reverse pipeline order, so that an option never invalidates the next step's inputs.
STEPS = {
    "shared": [
        Step(
            "atac/matrix/find_markers", "atac/matrix/markers.h5ad", {"markers.test": TESTS.split()}
        ),
        Step(
            "atac/matrix/cluster",
            "atac/matrix/clustered.h5ad",
            {
                "clustering.method": ["core", "leiden", "louvain", "kmeans", "ward"],
                "clustering.dimensions": ["modules"],
                "clustering.split": ["ward"],
                "clustering.n_clusters": [30],
                "clustering": [{"method": "leiden", "search": {}}],
            },
        ),
        Step("atac/matrix/tsne", "atac/matrix/tsne.h5ad", {}),
        Step(
            "atac/matrix/embed",
            "atac/matrix/embedded.h5ad",
            {"embedding.method": ["lsi", "spectral"], "embedding.covariates": [["n_counts"]]},
        ),
        Step(
            "atac/matrix/normalise",
            "atac/matrix/normalised.h5ad",
            {
                "atac.normalisation.method": ["tfidf", "idf", "library_size"],
                "atac.normalisation.binarise": [False],
            },
        ),
    ],
    "fragments": [
        Step("atac/export_fragments", "atac/fragments", {}),
        Step("atac/write_tracks", "atac/tracks", {"tracks.max_exact_bins": [None]}),
        Step("atac/call_cluster_peaks", "atac/peaks.bed", {"atac.peaks.local_background": [False]}),
        Step(
            "atac/windows/embed",
            "atac/windows/embedded.h5ad",
            {"integration.method": ["harmony", "bbknn"]},
        ),
        Step(
            "atac/windows/count",
            "atac/windows/counts.h5ad",
            {
                "atac.counting": ["insertion", "fragment"],
                "atac.spaces.windows.kind": ["peaks", "promoters", "genes"],
            },
        ),
    ],
    "rna": [
        Step(
            "rna/matrix/filter",
            "rna/matrix/filtered.h5ad",
            {"rna.normalisation.method": ["pooled", "rle"]},
        ),
    ],
    "methylation": [
        Step(
            "methylation/variable_regions/embed",
            "methylation/variable_regions/embedded.h5ad",
            {"methylation.normalisation.missing": ["mean"]},
        ),
        Step(
            "methylation/variable_regions/count",
            "methylation/variable_regions/counts.h5ad",
            {
                "methylation.counting.level": ["pooled"],
                "methylation.spaces.variable_regions.kind": ["windows", "promoters", "genes"],
            },
        ),
    ],
}


def create_options_project(benchmark: str, directory: Path, n_cells: int) -> Path:
    project, data = directory / f"options_{benchmark}", directory / f"{benchmark}_{n_cells}"
    if benchmark == "fragments":
        return create_donors_project(
            project, [ensure_donor_sample(data, n, n_cells=n_cells // 2) for n in range(2)]
        )
    if benchmark == "methylation":
        return create_methylation_project(project, ensure_methylation_data(directory, n_cells))
    if benchmark == "rna":
        rna_speed.ensure_rna_data(data, n_cells)
        return create_project(
            project, [{"sample": "all", "assay": "rna", "path": data / "counts.h5"}]
        )
    path = ensure_peak_matrix(directory, n_cells, **SHALLOW)
    return create_project(project, [{"sample": "all", "assay": "atac", "path": path}])


def measure_step(project: Path, step: Step, setting: str = "seed", value: object = 0) -> pd.Series:
    nested = reduce(lambda inner, key: {key: inner}, reversed(setting.split(".")), value)
    (project / "option.json").write_text(json.dumps(nested))
    run_workflow(project, f"results/{step.target}", "--configfile", str(project / "option.json"))
    return read_job_costs(project).loc[f"{step.log}.log"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=lambda text: Path(text).resolve())
    parser.add_argument("benchmark", choices=STEPS)
    parser.add_argument("cells", type=int)
    arguments = parser.parse_args()
    project = create_options_project(arguments.benchmark, arguments.directory, arguments.cells)
    for step in STEPS[arguments.benchmark]:
        options = [(key, value) for key, values in step.options.items() for value in values]
        for option in [(), *options]:
            seconds, gigabytes = measure_step(project, step, *option)
            print(f"{step.log:40} {seconds:7.1f} s {gigabytes:5.2f} GB ", *option, flush=True)


if __name__ == "__main__":
    main()
