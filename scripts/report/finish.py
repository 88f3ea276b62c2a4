import shutil
from collections.abc import Sequence
from typing import ReadOnly, TypedDict

import pandas as pd
from anndata import AnnData

from epiweave.annotation.column_transfer import transfer_columns
from epiweave.annotation.final_anndata import add_analysis, add_label_agreement, build_final_anndata
from epiweave.annotation.names import add_cluster_names
from epiweave.annotation.tables import read_cluster_names
from epiweave.assays.registry import ASSAYS
from epiweave.embedding.mds import compute_mds
from epiweave.io.results.h5ad import read_result, write_result
from epiweave.io.results.provenance import add_provenance_step, append_provenance
from epiweave.io.results.tables import write_table
from epiweave.io.spaces import load_genes
from epiweave.qc.barcode_status import build_barcode_table
from epiweave.qc.features.feature_lists import select_space_index
from epiweave.runtime.job import Job, run_job
from epiweave.settings import AnnotationCarrySettings


class Settings(TypedDict):
    assay: ReadOnly[str]
    assays: ReadOnly[Sequence[str]]
    spaces: ReadOnly[Sequence[str]]
    carry: ReadOnly[Sequence[tuple[str, AnnotationCarrySettings]]]
    min_peaks: ReadOnly[int]
    mds: ReadOnly[bool]
    labels: ReadOnly[str | None]


def main(job: Job[Settings]) -> None:
    settings, genes = job.settings, job.input.read_optional("genes", load_genes)
    preferred = read_result(job.input.markers, matrix=False)
    index = select_space_index(preferred.n_vars, settings["min_peaks"])
    markers = read_result(job.input.get_paths("markers")[index], matrix=False)
    counts = read_result(job.input.get_paths("counts")[index], cells=markers.obs_names)
    data = build_final_anndata(ASSAYS[settings["assay"]], counts, markers, preferred.obs, genes)

    for path in job.input.get_paths("tsne"):
        data.obsm["X_tsne"] = read_result(path)[data.obs_names].obsm["X_tsne"].copy()
    if settings["mds"]:
        data.obsm["X_mds"] = compute_mds(data.obsm["X_embedding"])
    for path in job.input.get_paths("calling"):
        data.uns = append_provenance(data.uns, read_result(path).uns)
    qc = read_result(job.input.qc)
    data.uns = add_provenance_step(data.uns, "finish", {"space": settings["spaces"][index]})
    data.uns["samples"] = qc.uns["samples"]
    add_label_agreement(data, settings["labels"])
    for path in job.input.get_paths("trajectory") + job.input.get_paths("topics"):
        add_analysis(data, read_result(path))
    read_annotations_into(data, genes, job)

    write_result(data, job.output.final)
    shutil.copyfile(job.input.get_paths("tables")[index], job.output.markers)
    write_table(build_barcode_table(qc.obs, data), job.output.cells)


def read_annotations_into(data: AnnData, genes: pd.DataFrame | None, job: Job[Settings]) -> None:
    settings = job.settings
    names = job.input.read_optional(
        "names", lambda path: read_cluster_names(path, settings["assays"])
    )
    labels = list(map(read_result, job.input.get_paths("labels")))
    data.obs, data.uns = add_cluster_names(data, labels, names[settings["assay"]] if names else {})
    for path, (name, carry) in zip(job.input.get_paths("carried"), settings["carry"], strict=True):
        data.obs, data.var = transfer_columns(data, path, name, carry, genes)


run_job(main, snakemake)  # type: ignore[name-defined]
