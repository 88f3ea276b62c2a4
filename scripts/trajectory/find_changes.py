from typing import ReadOnly

import pandas as pd
from anndata import AnnData

from epiweave.assays.registry import ASSAYS
from epiweave.assays.values import get_raw_matrix
from epiweave.io.results.h5ad import read_result, write_result
from epiweave.io.results.h5mu import read_joint_trajectory
from epiweave.io.results.tables import write_table
from epiweave.runtime.job import Job, run_job
from epiweave.settings import MarkersSettings
from epiweave.trajectory.trends import COLUMNS, extract_top_feature_values, find_dynamic_features


class Settings(MarkersSettings):
    assay: ReadOnly[str]
    is_joint: ReadOnly[bool]


def main(job: Job[Settings]) -> None:
    path = job.input.final
    final_data = read_joint_trajectory(path) if job.settings["is_joint"] else read_result(path)
    changes, top_features = pd.DataFrame(columns=COLUMNS), AnnData()
    if "trajectory" in final_data.uns:
        data = AnnData(get_raw_matrix(final_data), final_data.obs, final_data.var, final_data.uns)
        changes = find_dynamic_features(data, ASSAYS[job.settings["assay"]], job.settings)
        top_features = extract_top_feature_values(data, changes)
    write_table(changes, job.output.table)
    write_result(top_features, job.output.leading)


run_job(main, snakemake)  # type: ignore[name-defined]
