"""Single-pass import of a chunk of cytosine tables into a call store, with QC metrics."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.assays.methylation.calls.pages import PageWriter
from epiweave.assays.methylation.calls.reading import (
    NO_CYTOSINE,
    PAST_END,
    UNCOVERED,
    UNKNOWN_CONTIG,
    CellCalls,
    CellReader,
)
from epiweave.assays.methylation.contexts import format_level_column
from epiweave.assays.methylation.tss import TssProfiler, build_tss_curve, compute_tss_level
from epiweave.errors import InputError, format_examples
from epiweave.genome.contigs import Contigs
from epiweave.numerics.parallel import map_ordered

log = logging.getLogger(__name__)

# Maximum fraction of calls with each anomaly. With another assembly of the same species, about 0.3%
# of calls lie past a contig's end, and over half are not at a cytosine.
_MAX_ANOMALY_FRACTIONS = {UNKNOWN_CONTIG: 0.5, PAST_END: 5e-4, NO_CYTOSINE: 0.1}
_MIN_ANOMALY_COUNT = 20


def import_cytosine_tables(
    files: Mapping[str, Path], reader: CellReader, store_path: Path, genes: pd.DataFrame | None
) -> AnnData:
    """Write the calls to `store_path`; return per-cell metrics, with the pages in `uns`."""
    start_sites, main_context = TssProfiler(genes), reader.contexts[0]

    def read_cell(path: Path) -> tuple[CellCalls, np.ndarray]:
        cell = reader.read(path)
        return cell, start_sites.compute_profile(cell.contigs, cell.sites.get(main_context))

    metrics, record_counts, pooled_profile = (
        [],
        Counter[str](),
        start_sites.compute_profile([], None),
    )
    with open(store_path, "wb") as file:
        writer = PageWriter(file, reader.contexts)
        for cell, profile in map_ordered(read_cell, files.values()):
            writer.write_cell(cell)
            metrics.append(
                _compute_cell_metrics(cell, main_context)
                | {"tss_level": compute_tss_level(profile)}
            )
            record_counts, pooled_profile = record_counts + cell.records, pooled_profile + profile
    log.info("records: %s", dict(record_counts))
    uns = {**writer.to_record(), "records": dict(record_counts), "tss_profile": pooled_profile}
    return AnnData(obs=pd.DataFrame(metrics, pd.Index(list(files))), uns=uns)


def _compute_cell_metrics(cell: CellCalls, main_context: str) -> dict[str, float]:
    levels = {
        format_level_column(name): m / total for name, (m, total) in cell.reads.items() if total
    }
    return {
        "n_sites": len(cell.sites[main_context].key) if main_context in cell.sites else 0,
        **levels,
    }


def join_chunks(
    chunks: Sequence[AnnData], genome: Contigs | None, genes: pd.DataFrame | None, source: str
) -> AnnData:
    """Merge a sample's chunks. Raise `InputError` on an assembly mismatch."""
    records = sum((Counter(chunk.uns["records"]) for chunk in chunks), Counter[str]())
    chunk_contigs = (Contigs.from_record(chunk.uns["contigs"]) for chunk in chunks)
    observed_contigs = Contigs.from_extents(
        item for contigs in chunk_contigs for item in contigs.items()
    )
    cells = pd.concat([chunk.obs for chunk in chunks]).dropna(axis=1, how="all").sort_index()
    if genome is not None:
        _require_matching_assembly(records, observed_contigs, genome, source)
    if not cells["n_sites"].any():
        outcomes = "; ".join(f"{count:,} {outcome}" for outcome, count in records.items()) or "none"
        cause = f"no cell has a call in the selected context (rows: {outcomes})"
        raise InputError(source, cause, "Check the files, and methylation.context")
    if genes is not None:
        observed_contigs.require_shared_contig(genes["chrom"], f"genome.genes, for {source}")
    uns: dict[str, Any] = {
        "contigs": (genome or observed_contigs).select_nuclear().to_record(),
        "curves": build_tss_curve(np.sum([chunk.uns["tss_profile"] for chunk in chunks], axis=0)),
        "records": dict(records),
        "n_chunks": len(chunks),
        "provenance": chunks[0].uns.get("provenance", {}),
    }
    return AnnData(obs=cells, uns=uns)


def _require_matching_assembly(
    records: Counter[str], contigs: Contigs, genome: Contigs, source: str
) -> None:
    n_calls = records.total() - records[UNCOVERED]
    for anomaly, max_fraction in _MAX_ANOMALY_FRACTIONS.items():
        if records[anomaly] > max(max_fraction * n_calls, min(_MIN_ANOMALY_COUNT, n_calls / 2)):
            cause = (
                f"{records[anomaly]:,} of {n_calls:,} calls are {anomaly}. "
                f"The files have {format_examples(contigs.names)}; "
                f"the genome has {format_examples(genome.names)}"
            )
            hint = "Use the genome that the reads were aligned to, and check `format`"
            raise InputError(source, cause, hint)
