"""Quality flags for clusters that may be technical artefacts."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from epiweave.assays.protocol import QcMetric

DOUBLET_SCORE_THRESHOLD = 1 / 3
MIN_CONFIDENCE = 0.5
DEPTH = QcMetric("depth", flag_ratio=1 / 4)


def flag_clusters(cells: pd.DataFrame, qc_metrics: Sequence[QcMetric]) -> pd.Series:
    """Return each cluster's flag: `doublets`, `poor cells`, `uncertain` or an empty string."""
    clusters = cells["cluster"]
    names = clusters.cat.categories
    metrics = cells.filter(
        [*list_flag_columns(qc_metrics), "doublet_score", "cluster_confidence"]
    ).astype(float)
    metrics = metrics.dropna(axis=1, how="all")
    flags = [
        _flag_cluster(metrics[clusters == name], metrics[clusters != name], qc_metrics)
        for name in names
    ]
    return pd.Series(flags, names, object)


def list_flag_columns(qc_metrics: Sequence[QcMetric]) -> list[str]:
    return [metric.column for metric in (DEPTH, *qc_metrics) if metric.flag_ratio]


def find_failing_metrics(
    median: pd.Series, reference_median: pd.Series, qc_metrics: Sequence[QcMetric]
) -> list[str]:
    """Return the columns whose ratio to `reference_median` is beyond their `flag_ratio`."""
    failing = []
    for metric in (DEPTH, *qc_metrics):
        if metric.flag_ratio and metric.column in median:
            value = median[metric.column]
            threshold = max(reference_median[metric.column] * metric.flag_ratio, metric.flag_floor)
            if value > threshold if metric.flag_ratio > 1 else value < threshold:
                failing.append(metric.column)
    return failing


def _flag_cluster(
    cluster_metrics: pd.DataFrame, other_metrics: pd.DataFrame, qc_metrics: Sequence[QcMetric]
) -> str:
    if other_metrics.empty:
        return ""
    median, reference_median = cluster_metrics.median(), other_metrics.median()
    if median.get("doublet_score", np.nan) >= DOUBLET_SCORE_THRESHOLD:
        return "doublets"
    if find_failing_metrics(median, reference_median, qc_metrics):
        return "poor cells"
    return "uncertain" if median["cluster_confidence"] < MIN_CONFIDENCE else ""
