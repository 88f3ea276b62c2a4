"""The criteria by which two clusters are separable. Each assay declares its defaults."""

from typing import NamedTuple

DEFAULT_MIN_AGGREGATE_SCORE = 3.5


class SeparabilityCriteria(NamedTuple):
    """Thresholds for separability of two clusters.

    `effect` is `ratio` or `log` (log2 fold change), or `level` (difference of means). With
    `has_aggregate_fallback`, the aggregate score is tried if the feature score gives a single
    cluster.
    """

    effect: str
    max_adjusted_p: float
    min_effect: float
    min_detection: float
    min_detection_difference: float
    min_score: float | None
    min_aggregate_score: float | None
    has_aggregate_fallback: bool = False

    def to_aggregate_fallback(self) -> SeparabilityCriteria:
        """Enable the aggregate score, for mixtures and cell states that have no on/off genes."""
        fallback = self._replace(
            min_aggregate_score=DEFAULT_MIN_AGGREGATE_SCORE, has_aggregate_fallback=False
        )
        return fallback if self.has_aggregate_fallback else self
