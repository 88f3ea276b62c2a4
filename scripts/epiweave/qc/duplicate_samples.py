"""Detection of samples with the same cells, which would be pseudoreplicates."""

from collections.abc import Iterable, Sequence
from itertools import combinations

import pandas as pd

from epiweave.errors import InputError, format_examples
from epiweave.qc.cell_calling import is_kept

# These depend on a cell's data alone, not on thresholds or on the other cells.
_METRICS = ["n_counts", "n_features", "mito_fraction", "ribo_fraction", "n_fragments"]
_METRICS += ["tss_enrichment", "nucleosome_signal", "n_sites", "mCG", "mCH", "mGCH", "mWCG"]
MIN_IDENTICAL_CELLS = 5
_HINT = "Remove one of the rows, or give each a `barcodes` list that shares no cell with the other"


def require_disjoint_barcodes(cells: pd.DataFrame, groups: Iterable[Sequence[str]]) -> None:
    """Raise `InputError` if two samples in a group, which share one file, share a kept cell."""
    kept = cells.loc[is_kept(cells), ["sample", "barcode"]]
    for group in groups:
        members = kept[kept["sample"].isin(group)]
        shared = members[members["barcode"].duplicated(keep=False)]
        if len(shared):
            cause = (
                f"samples {format_examples(shared['sample'].unique())} read the same file "
                f"and share the barcodes {format_examples(shared['barcode'].unique())}"
            )
            raise InputError("The sample sheet", cause, _HINT)


def require_distinct_samples(cells: pd.DataFrame) -> None:
    """Detect a copy in any format or compression: most shared barcodes have identical metrics."""
    kept = cells[is_kept(cells)].filter(["sample", "barcode", *_METRICS])
    metrics = list(kept.columns[2:])
    repeated = kept[kept.duplicated(["barcode", *metrics], keep=False)]
    candidates = {
        name: table
        for name, table in repeated.groupby("sample", observed=True)
        if len(table) >= MIN_IDENTICAL_CELLS
    }
    for first, second in combinations(candidates, 2):
        identical = candidates[first].merge(candidates[second], on=["barcode", *metrics])
        # Cells of one constant depth are no evidence of a copy.
        if len(identical.drop_duplicates(metrics)) < MIN_IDENTICAL_CELLS:
            continue
        shared_count = kept["barcode"][kept["sample"].isin([first, second])].duplicated().sum()
        if len(identical) > shared_count / 2:
            cause = (
                f"the rows of samples {first!r} and {second!r} hold the same data: "
                f"{len(identical):,} cells have the same barcode and {', '.join(metrics)}"
            )
            raise InputError("The sample sheet", cause, _HINT)
