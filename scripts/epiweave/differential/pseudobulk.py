"""Pseudobulk tests, because cells of one sample are not independent (Squair 2021)."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.assays.values import compute_linear_values, has_counts
from epiweave.differential.comparison import compare_groups
from epiweave.differential.statistics import build_result_table
from epiweave.numerics.grouped_sums import sum_by_group

MIN_PSEUDOBULK_CELLS = 10
MIN_REPLICATES = 2
MIN_MEAN_COUNT = 5


def has_replicates(sides: np.ndarray, replicates: np.ndarray) -> bool:
    _, pseudobulks = _assign_pseudobulks(sides, replicates)
    return all((pseudobulks["side"] == side).sum() >= MIN_REPLICATES for side in (0, 1))


def run_pseudobulk_test(data: AnnData, sides: np.ndarray, replicates: np.ndarray) -> pd.DataFrame:
    """Test side 0 against side 1 for features with enough signal, indexed by position."""
    pseudobulk_labels, pseudobulks = _assign_pseudobulks(sides, replicates)
    sums = sum_by_group(compute_linear_values(data), pseudobulk_labels, len(pseudobulks))
    if has_counts(data):
        tested = np.flatnonzero(sums.mean(axis=0) >= MIN_MEAN_COUNT)
        return (
            _run_deseq(sums[:, tested], _build_design(pseudobulks))
            .set_axis(tested)
            .assign(test="deseq2")
        )
    tested = np.flatnonzero(sums.any(axis=0))
    means = csr_matrix(sums[:, tested] / pseudobulks[["cells"]].to_numpy())
    bulk = AnnData(means, uns={"values": "normalised"})
    table = build_result_table(
        compare_groups(bulk, pseudobulks["side"].to_numpy(), "moderated_t"), 0
    )
    return table.set_axis(tested).assign(test="pseudobulk_t")


def _assign_pseudobulks(
    sides: np.ndarray, replicates: np.ndarray
) -> tuple[np.ndarray, pd.DataFrame]:
    """Return each cell's pseudobulk index or -1, and the table of pseudobulks.

    A pseudobulk is one replicate's cells on one side, if there are at least `MIN_PSEUDOBULK_CELLS`.
    """
    keys = np.where((sides >= 0) & (replicates >= 0), 2 * replicates + sides, -1)
    sizes = np.bincount(keys[keys >= 0])
    kept = np.flatnonzero(sizes >= MIN_PSEUDOBULK_CELLS)
    pseudobulks = pd.DataFrame({"replicate": kept // 2, "side": kept % 2, "cells": sizes[kept]})
    return pd.Index(kept).get_indexer(pd.Index(keys)), pseudobulks


def _build_design(pseudobulks: pd.DataFrame) -> pd.DataFrame:
    """Build the design, with a baseline per paired replicate. The last column is the effect."""
    paired = pseudobulks["replicate"].where(pseudobulks["replicate"].duplicated(keep=False))
    baselines = pd.get_dummies(paired, prefix="replicate", drop_first=bool(paired.notna().all()))
    if paired.nunique() < MIN_REPLICATES:
        baselines = baselines.iloc[:, :0]
    return (
        baselines.assign(Intercept=1, effect=pseudobulks["side"] == 0)
        .astype(float)
        .rename(index=str)
    )


def _run_deseq(sums: np.ndarray, design: pd.DataFrame) -> pd.DataFrame:
    if not sums.size or not sums.any(axis=1).all():
        return pd.DataFrame({"effect": np.zeros(sums.shape[1]), "score": 0.0, "p": 1.0})
    from epiweave.differential.methods.deseq import (
        run_deseq_test,  # PyDESeq2 takes a second to import
    )

    return run_deseq_test(sums, design)
