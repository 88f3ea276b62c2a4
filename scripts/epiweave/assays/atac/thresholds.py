"""QC thresholds for ATAC cell calling."""

from epiweave.qc.cell_calling import Threshold
from epiweave.qc.thresholds import compute_upper_threshold, find_signal_threshold


def build_atac_thresholds(depth_column: str, depth_threshold: float) -> list[Threshold]:
    return [
        Threshold("min_fragments", depth_column, lambda _: depth_threshold, "too few fragments"),
        Threshold("max_fragments", depth_column, compute_upper_threshold, "too many fragments"),
        Threshold(
            "min_accessible_fraction",
            "accessible_fraction",
            find_signal_threshold,
            "low accessible fraction",
        ),
        Threshold(
            "min_tss_enrichment", "tss_enrichment", find_signal_threshold, "low TSS enrichment"
        ),
        Threshold(
            "max_mito_fraction",
            "mito_fraction",
            compute_upper_threshold,
            "high mitochondrial fraction",
        ),
        Threshold(
            "max_nucleosome_signal",
            "nucleosome_signal",
            compute_upper_threshold,
            "high nucleosome signal",
        ),
    ]
