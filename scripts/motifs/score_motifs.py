from collections.abc import Sequence
from pathlib import Path
from typing import ReadOnly, TypedDict

import numpy as np
from anndata import AnnData

from epiweave.io.results.dense_blocks import add_scores, read_scores
from epiweave.io.results.h5ad import read_result, read_rows, write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.io.results.tables import read_markers, write_table
from epiweave.qc.features.feature_lists import clear_unshared_columns
from epiweave.regulation.motifs.deviations import compute_deviations, compute_variability
from epiweave.regulation.motifs.hits import get_gc_content, has_sequence
from epiweave.regulation.motifs.summary import (
    build_enrichment_tables,
    rank_by_variability,
    select_plotted_motifs,
)
from epiweave.regulation.motifs.topics import compute_topic_scores
from epiweave.runtime.job import Job, run_job


class Settings(TypedDict):
    compare_topics: ReadOnly[Sequence[int]]


def main(job: Job[Settings]) -> None:
    data, hits = read_result(job.input.final, matrix=False), read_result(job.input.hits)
    markers = read_markers(job.input.markers)
    tables = build_enrichment_tables(data, hits, markers, job.settings["compare_topics"])
    scores = AnnData(
        obs=data.obs[["sample", "barcode", "cluster"]],
        var=hits.var,
        obsm={"X_umap": data.obsm["X_umap"]},
        varm=dict(hits.varm),
        uns=add_provenance_step(hits.uns, "score_motifs", job.settings),
    )
    write_result(scores, job.output.scores)
    score_cells(data, hits, job)
    tables["variability"] = rank_by_variability(
        hits.var, compute_variability(read_scores(job.output.scores))
    )
    for name, table in tables.items():
        write_table(table, getattr(job.output, name))

    summary = select_motifs(scores, select_plotted_motifs(tables), job.output.scores)
    peaks = {"n": hits.n_obs, "matched": int(has_sequence(hits).sum()), "has_gc": "gc" in hits.obs}
    summary.uns |= {"tables": tables, "peaks": peaks}
    write_result(summary, job.output.summary)


def score_cells(data: AnnData, hits: AnnData, job: Job[Settings]) -> None:
    counts = clear_unshared_columns(read_rows(job.input.final, "layers/counts"), data.var)
    deviation_blocks = compute_deviations(counts, hits.X, get_gc_content(hits))
    add_scores(job.output.scores, ["layers/deviations", "X"], deviation_blocks)
    if "topics" in data.varm:
        model = np.asarray(data.obsm["X_topics"]), np.asarray(data.varm["topics"])
        add_scores(
            job.output.scores, ["layers/topic_scores"], zip(compute_topic_scores(hits, *model))
        )


def select_motifs(scores: AnnData, names: list[str], path: Path) -> AnnData:
    columns = scores.var_names.get_indexer(names)
    subset = scores[:, columns].copy()
    subset.X = np.vstack([z_scores[:, columns] for z_scores in read_scores(path)])
    return subset


run_job(main, snakemake)  # type: ignore[name-defined]
