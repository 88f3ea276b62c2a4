"""Motif enrichment and per-cell motif scores from a topic model."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.embedding.topics.tables import list_topic_names
from epiweave.errors import InputError
from epiweave.numerics.parallel import split_into_blocks
from epiweave.numerics.sparse import compute_reciprocal
from epiweave.regulation.motifs.deviations import CELL_BLOCK_SIZE
from epiweave.regulation.motifs.enrichment import compute_motif_enrichment

TOP_PEAK_FRACTION = 0.2


def compute_topic_enrichment(hits: AnnData, activation: np.ndarray) -> pd.DataFrame:
    """Test each topic's top peaks against the other modelled peaks."""
    return compute_motif_enrichment(
        hits, _select_top_peaks(activation), "topic", ~np.isnan(activation[:, 0])
    )


def compare_topics(
    hits: AnnData, activation: np.ndarray, topic_numbers: Sequence[int]
) -> pd.DataFrame:
    """Test the top peaks exclusive to one of two topics against those exclusive to the other.

    If `topic_numbers` is empty, the two topics with the most top peaks in common are used.
    """
    top_peaks = _select_top_peaks(activation)
    if max(topic_numbers, default=0) > len(top_peaks):
        cause = f"there is no topic {max(topic_numbers)}"
        raise InputError("Setting motifs.compare_topics", cause, f"Use 1 to {len(top_peaks)}")
    if len(top_peaks) == 1:
        return compute_motif_enrichment(hits, {}, "topic")
    if not topic_numbers:
        masks = np.array(list(top_peaks.values()), np.float32)
        overlaps = np.triu(masks @ masks.T + 1, 1)
        topic_numbers = [
            int(index) + 1 for index in np.unravel_index(overlaps.argmax(), overlaps.shape)
        ]
    first, second = (list(top_peaks)[number - 1] for number in topic_numbers)
    pair = {name: top_peaks[name] for name in (first, second)}
    table = compute_motif_enrichment(hits, pair, "topic", pair[first] ^ pair[second])
    table.insert(1, "against", table["topic"].map({first: second, second: first}))
    return table


def compute_topic_scores(
    hits: AnnData, compositions: np.ndarray, topics: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield MIRA's score, the summed log accessibility of a motif's peaks, in blocks of cells.

    As in MIRA's decoder, a cell's log accessibility is the mixture of its topics' logs. L2
    normalisation of cells and standardisation of motifs are applied to the matrix factors.
    """
    is_modelled = topics.any(axis=1)
    # Without a pseudocount, the logs of a topic's near-zero peaks would dominate the sum.
    pseudocount = 0.1 * topics[is_modelled].mean(axis=1, keepdims=True)
    by_topic = hits.X[is_modelled].T @ np.log(topics[is_modelled] + pseudocount, dtype=float)
    cells = (
        compositions * compute_reciprocal(_compute_product_norms(compositions, by_topic))[:, None]
    )
    cells -= cells.mean(axis=0)
    sd = _compute_product_norms(by_topic, cells) / np.sqrt(len(cells))
    by_topic *= compute_reciprocal(np.where(sd > 1e-12, sd, 0))[:, None]
    return (cells[rows] @ by_topic.T for rows in split_into_blocks(len(cells), CELL_BLOCK_SIZE))


def _compute_product_norms(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Compute the row norms of `left @ right.T` without forming the product."""
    return np.linalg.norm(left @ np.linalg.qr(right, mode="r").T, axis=1)


def _select_top_peaks(activation: np.ndarray) -> dict[str, np.ndarray]:
    thresholds = np.nanquantile(activation, 1 - TOP_PEAK_FRACTION, axis=0)
    return dict(zip(list_topic_names(activation), (activation > thresholds).T, strict=True))
