from epiweave.assays.atac.filtering import AtacFilterStepSettings, filter_accessibility
from epiweave.io.bed import read_bed
from epiweave.io.results.h5ad import (
    read_feature_names,
    read_rows,
    read_without_feature_names,
    write_elements,
)
from epiweave.io.results.provenance import add_provenance_step
from epiweave.qc.cell_calling import require_embeddable_shape
from epiweave.runtime.job import Job, run_job


def main(job: Job[AtacFilterStepSettings]) -> None:
    path, blacklist = job.input.counts, job.input.read_optional("blacklist", read_bed)
    data = read_without_feature_names(path)
    matrix, cells, features, coverage, removed = filter_accessibility(
        read_rows(path), data["obs"], data.pop("var"), blacklist, job.settings
    )
    require_embeddable_shape(len(cells), len(features), path, removed)
    features.index = read_feature_names(path, features.index.to_numpy())
    uns = add_provenance_step(data["uns"], "filter", job.settings, removed)
    uns["feature_coverage"] = coverage
    write_elements(job.output.filtered, X=matrix, obs=cells, var=features, uns=uns)


run_job(main, snakemake)  # type: ignore[name-defined]
