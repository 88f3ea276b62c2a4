"""Consensus clustering of several assays of the same cells."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from epiweave.clustering.consensus.iterative import RecursiveClusterer
from epiweave.clustering.consensus.separability import SeparabilityTest
from epiweave.embedding.embed import Embedding
from epiweave.embedding.joint import compute_joint_embedding


@dataclass
class JointSeparabilityTest(SeparabilityTest):
    """Two clusters are separable if they are in the held-out features of any assay."""

    assays: Sequence[SeparabilityTest] = field(default_factory=list)

    def _compute_score_ratios(
        self, rows: np.ndarray, labels: np.ndarray
    ) -> dict[tuple[int, int], float]:
        assay_ratios = [test._compute_score_ratios(rows, labels) for test in self.assays]
        return {pair: max(ratios[pair] for ratios in assay_ratios) for pair in assay_ratios[0]}


@dataclass(frozen=True)
class JointRecursiveClusterer(RecursiveClusterer):
    """Re-embeds each cluster in every assay, and combines the weighted embeddings."""

    assays: Sequence[RecursiveClusterer]

    def _embed_rows(self, rows: np.ndarray, is_top_level: bool) -> Embedding:
        return compute_joint_embedding(
            [assay._embed_rows(rows, is_top_level) for assay in self.assays], self.rng
        )


def combine_clusterers(assays: Sequence[RecursiveClusterer]) -> RecursiveClusterer:
    primary = assays[0]
    if len(assays) == 1:
        return primary
    test = JointSeparabilityTest(
        primary.test.held_out, primary.test.criteria, assays=[assay.test for assay in assays]
    )
    return JointRecursiveClusterer(
        primary.profiles, test, primary.coordinates, primary.settings, primary.rng, assays
    )
