"""Single-pass import of a fragment source into a store, with per-barcode QC metrics."""

import logging
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.assays.atac.fragments import metrics
from epiweave.assays.atac.fragments.contig_mapping import (
    POSITION_ANOMALIES,
    ContigOffsets,
    ContigValidator,
)
from epiweave.assays.atac.fragments.deduplication import deduplicate_fragments
from epiweave.assays.atac.fragments.spill import N_BUCKETS, SpillFile
from epiweave.errors import InputError
from epiweave.genome.contigs import Contigs
from epiweave.io.fragments.records import FragmentSource
from epiweave.numerics.parallel import map_ordered

log = logging.getLogger(__name__)


class _BucketResult(NamedTuple):
    fragments: np.ndarray
    barcode_counts: pd.DataFrame
    anomaly_counts: np.ndarray
    tss_profile: np.ndarray
    size_histogram: np.ndarray


def import_fragments(
    source: FragmentSource, store_path: Path, sizes: Contigs | None, genes: pd.DataFrame | None
) -> AnnData:
    """Write the store to `store_path`, and return per-barcode metrics sorted by barcode."""
    validator = ContigValidator(source, sizes)
    with (
        tempfile.TemporaryFile(dir=store_path.parent) as spill_file,
        open(store_path, "wb") as store_file,
    ):
        spill = SpillFile(spill_file)
        for batch_number, batch in enumerate(source.iter_batches(), 1):
            validator.check_batch(batch)
            spill.write_batch(batch)
            if batch_number % 100 == 0:
                log.info("read %d fragments of %d barcodes", spill.n_records, len(source.barcodes))
        _require_fragments(source, spill.n_records)
        contigs = validator.resolve_contigs()
        if genes is not None:
            contigs.require_shared_contig(genes["chrom"], f"genome.genes, for {source.path}")
        start_sites = metrics.build_tss_index(genes, contigs)
        process_bucket = partial(
            _process_bucket,
            spill,
            len(source.barcodes),
            validator.build_contig_offsets(contigs),
            start_sites,
        )
        buckets = []
        for bucket in map_ordered(process_bucket, range(min(N_BUCKETS, len(source.barcodes)))):
            store_file.write(bucket.fragments.data)
            buckets.append(bucket._replace(fragments=np.empty(0)))
    _, tables, bucket_anomalies, tss_profiles, size_counts = zip(*buckets, strict=True)
    barcode_counts = pd.concat(tables)
    anomaly_counts = Counter(
        dict(zip(POSITION_ANOMALIES, np.sum(bucket_anomalies, axis=0).tolist(), strict=True))
    )
    validator.require_matching_assembly(contigs, anomaly_counts, spill.n_records)
    _require_fragments(source, barcode_counts["n_fragments"].sum())
    cells = metrics.compute_cell_metrics(barcode_counts, genes is not None)
    cells["first_fragment"] = cells["n_fragments"].cumsum() - cells["n_fragments"]
    cells.index = pd.Index(source.barcodes)[cells.index]
    uns = {
        "contigs": contigs.to_record(),
        "curves": metrics.build_qc_curves(
            np.sum(tss_profiles, axis=0), np.sum(size_counts, axis=0)
        ),
        "records": _count_records_by_outcome(
            barcode_counts, spill.n_records, anomaly_counts, source.dropped
        ),
    }
    log.info("records: %s", uns["records"])
    return AnnData(obs=cells.sort_index(), uns=uns)


def _process_bucket(
    spill: SpillFile,
    n_barcodes: int,
    contig_offsets: ContigOffsets,
    start_sites: metrics.TssIndex,
    bucket: int,
) -> _BucketResult:
    barcodes = np.arange(bucket, n_barcodes, N_BUCKETS)
    fragments, bounds, counts, anomaly_counts = deduplicate_fragments(
        spill.read_bucket(bucket), len(barcodes), contig_offsets
    )
    qc_counts, tss_profile, size_histogram = metrics.count_qc_fragments(
        fragments, bounds, start_sites
    )
    table = pd.DataFrame(
        np.column_stack([np.diff(bounds), counts, qc_counts]),
        index=barcodes,
        columns=["n_fragments", "n_reads", "n_mito", *metrics.QC_COUNT_COLUMNS],
    )
    return _BucketResult(fragments, table, anomaly_counts, tss_profile, size_histogram)


def _count_records_by_outcome(
    barcode_counts: pd.DataFrame,
    n_records: int,
    anomaly_counts: Counter[str],
    dropped: Counter[str],
) -> dict[str, int]:
    """Count the input records by outcome: stored, duplicate, or dropped for a reason."""
    clipped_count = anomaly_counts["clipped"]
    outcomes = {
        "stored": barcode_counts["n_fragments"].sum(),
        "mitochondrial": barcode_counts["n_mito"].sum(),
    }
    outcomes |= {
        anomaly: count for anomaly, count in anomaly_counts.items() if anomaly != "clipped"
    }
    outcomes["repeats of a fragment"] = n_records - sum(outcomes.values())
    outcomes |= {**dropped, "clipped at the contig's end, and kept": clipped_count}
    return {outcome: int(count) for outcome, count in outcomes.items() if count}


def _require_fragments(source: FragmentSource, fragment_count: int) -> None:
    if fragment_count == 0:
        reasons = "; ".join(f"{n:,} {reason}" for reason, n in source.dropped.items() if n)
        cause = "no usable nuclear fragments" + (f" ({reasons})" if reasons else "")
        raise InputError(source.path, cause, "Check the file, and for a BAM the atac.bam settings")
