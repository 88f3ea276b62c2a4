"""The result type and statistical functions shared by the differential tests."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import erfc


class DifferentialResult(NamedTuple):
    """Groups x features arrays, each group against the rest. `p` is two-sided, or None."""

    effect: np.ndarray
    score: np.ndarray
    p: np.ndarray | None


def build_result_table(result: DifferentialResult, group: int) -> pd.DataFrame:
    p = np.full(result.score.shape[1], np.nan) if result.p is None else result.p[group]
    return pd.DataFrame({"effect": result.effect[group], "score": result.score[group], "p": p})


def select_conservative_score(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the score nearer to 0, or 0 if the signs differ; valid wherever either test is."""
    return np.clip(first, np.minimum(second, 0), np.maximum(second, 0))


def compute_normal_p_values(score: np.ndarray) -> np.ndarray:
    return erfc(np.abs(score, dtype=float) / np.sqrt(2))


def sum_squared_deviations(
    count: np.ndarray | int, sums: np.ndarray, squares: np.ndarray
) -> np.ndarray:
    """Return the sum of squares about the mean, with rounding error set to 0."""
    deviations = squares - sums**2 / np.maximum(count, 1)
    return np.where(deviations > 1e-9 * squares, deviations, 0)


def adjust_p_values(p: np.ndarray) -> np.ndarray:
    """Return Benjamini-Hochberg adjusted p-values (FDR). NaN stays NaN, and is not a test."""
    from scipy.stats import false_discovery_control

    adjusted, is_tested = np.full(len(p), np.nan), ~np.isnan(p)
    adjusted[is_tested] = false_discovery_control(np.minimum(p[is_tested], 1, dtype=float))
    return adjusted
