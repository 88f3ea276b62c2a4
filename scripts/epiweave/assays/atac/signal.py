"""Cell calling from sequencing depth and an annotation-free signal metric."""

import numpy as np
import pandas as pd

from epiweave.assays.atac.selection import find_enrichment_threshold
from epiweave.genome.feature_space import FeatureSpace
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.numerics.sparse import compute_marginal_sums
from epiweave.qc.cell_calling import is_kept
from epiweave.qc.depth_model import find_depth_threshold
from epiweave.qc.thresholds import find_signal_threshold

# Signal is computed for barcodes with at least this fraction of the depth-only threshold.
CANDIDATE_DEPTH_FRACTION = 0.25


def select_candidate_barcodes(
    barcodes: pd.DataFrame, min_fragments: float | str | None
) -> pd.DataFrame:
    """Return the barcodes that may pass `min_fragments`."""
    barcodes = barcodes[is_kept(barcodes)]
    depths = barcodes["n_fragments"].to_numpy()
    min_depth = CANDIDATE_DEPTH_FRACTION * find_depth_threshold(depths)
    if not isinstance(min_fragments, str):
        min_depth = min(min_depth, min_fragments or 0)
    return barcodes[depths >= min_depth]


def compute_accessible_fractions(counts: RowBlocks, space: FeatureSpace) -> np.ndarray:
    """Return each barcode's fraction of counts in windows enriched in the other barcodes."""
    n_accessible = compute_marginal_sums(counts, 0)[1].astype(np.int32)
    is_enriched = n_accessible - 1 >= find_enrichment_threshold(n_accessible, space)
    weights = is_enriched.astype(np.float32)
    fractions = counts.iterate_results(lambda block: block @ weights / block.sum(axis=1).A1)
    return np.concatenate(list(fractions)).astype(np.float32)


def find_cell_depth_threshold(barcodes: pd.DataFrame, depth_column: str) -> float:
    """Fit the depth model without the low-signal barcodes, which may be deeper than the cells."""
    depths = barcodes[depth_column].to_numpy()
    threshold = find_depth_threshold(depths)
    if "accessible_fraction" not in barcodes:
        return threshold
    fractions, is_deep = barcodes["accessible_fraction"].to_numpy(), depths >= threshold
    min_fraction = find_signal_threshold(fractions[is_deep], depths[is_deep])
    # Low-depth barcodes are retained whatever their signal: they define the background.
    refitted = find_depth_threshold(depths[~(is_deep & (fractions < min_fraction))])
    return max(refitted, round(CANDIDATE_DEPTH_FRACTION * threshold))
