"""Formatting of column names, numbers and lists for report text."""

_COLUMN_LABELS = {
    "n_fragments": "Unique fragments",
    "n_counts": "Total count",
    "n_features": "Features",
    "tss_enrichment": "TSS enrichment",
    "mito_fraction": "Mitochondrial fraction",
    "ribo_fraction": "Ribosomal fraction",
    "duplicate_fraction": "Duplicate fraction",
    "cluster_confidence": "Confidence",
    "cluster_coarse": "Coarse cluster",
    "paga_group": "PAGA group",
    "frip": "FRiP",
    "n_sites": "Covered cytosines",
    "tss_level": "TSS methylation",
    "gene_distance": "Distance to TSS",
    **{level: level for level in ("mCG", "mCH", "mCCC", "mGCH", "mWCG")},
}


def format_column_name(column: str) -> str:
    return _COLUMN_LABELS.get(column, column[:1].upper() + column[1:].replace("_", " "))


def format_number(value: float) -> str:
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 100 else f"{value:z.3g}"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(items: object, conjunction: str = "and") -> str:
    """Join `items` as "a, b and c". A scalar setting is treated as a one-item list."""
    *leading, final = map(str, items) if isinstance(items, list | tuple) else [str(items)]
    return f"{', '.join(leading)} {conjunction} {final}" if leading else final
