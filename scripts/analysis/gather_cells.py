from collections.abc import Mapping, Sequence
from typing import NotRequired, ReadOnly, TypedDict

from anndata import AnnData
from pandas import DataFrame

from epiweave.io.results.h5ad import read_result, write_result
from epiweave.io.results.provenance import merge_sample_provenance
from epiweave.qc.barcode_translation import add_paired_barcodes
from epiweave.qc.cell_calling import count_dropped_barcodes
from epiweave.qc.duplicate_samples import require_disjoint_barcodes, require_distinct_samples
from epiweave.qc.metadata.cell_table import (
    filter_cells_by_metadata,
    join_samples,
    parse_sheet_columns,
    read_cell_columns,
)
from epiweave.qc.metadata.column_types import AMBIGUITIES_KEY
from epiweave.qc.metadata.columns import get_reserved_names
from epiweave.qc.metadata.user_columns import add_user_columns
from epiweave.qc.subset import apply_subset
from epiweave.runtime.job import Job, run_job


class Settings(TypedDict):
    assay: ReadOnly[str]
    samples: ReadOnly[Sequence[tuple[str, dict[str, str]]]]
    decimal_mark: ReadOnly[str]
    column_types: ReadOnly[Mapping[str, str]]
    controls: ReadOnly[Sequence[str]]
    shared_inputs: ReadOnly[Sequence[Sequence[str]]]
    translated: ReadOnly[Sequence[str]]
    keep: ReadOnly[Mapping[str, Sequence[object]]]
    subset: NotRequired[ReadOnly[Mapping[str, Sequence[object]]]]


def main(job: Job[Settings]) -> None:
    keys = [key for key, _ in job.settings["samples"]]
    samples = [read_result(path) for path in job.input.get_paths("samples")]
    cells = join_samples({sample.uns["name"]: sample.obs for sample in samples})
    require_disjoint_barcodes(cells, job.settings["shared_inputs"])
    require_distinct_samples(cells)
    tables = zip(job.settings["translated"], job.input.get_paths("translations"), strict=True)
    cells = add_paired_barcodes(cells, dict(tables))
    cells, ambiguities = add_metadata(cells, job)
    cells = filter_cells_by_metadata(
        cells, job.settings["keep"], f"{job.settings['assay']}.qc.keep"
    )
    for path in job.input.get_paths("parent"):
        cells = apply_subset(cells, read_result(path, matrix=False).obs, job.settings["subset"])

    records = {
        key: {**sample.uns, "order": n}
        for n, (key, sample) in enumerate(zip(keys, samples, strict=True))
    }
    settings = {"keep": job.settings["keep"]}
    settings |= {"subset": job.settings["subset"]} if "subset" in job.settings else {}
    uns = merge_sample_provenance(records, "qc", settings, count_dropped_barcodes(cells))
    uns |= {AMBIGUITIES_KEY: ambiguities} if ambiguities else {}
    write_result(AnnData(obs=cells, uns=uns), job.output.cells)


def add_metadata(cells: DataFrame, job: Job[Settings]) -> tuple[DataFrame, dict[str, str]]:
    reserved = get_reserved_names(job.settings["controls"])
    sheet_rows = [row for _, row in job.settings["samples"]]
    sources = [parse_sheet_columns(cells, sheet_rows, job.settings["decimal_mark"], reserved)]
    sources += [
        read_cell_columns(cells, path, reserved) for path in job.input.get_paths("metadata")
    ]
    return add_user_columns(cells, sources, job.settings["column_types"], reserved)


run_job(main, snakemake)  # type: ignore[name-defined]
