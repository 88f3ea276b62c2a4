"""Selection of a programme's genes, their modules, and the feature genes of the graph."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.covariation.correlation import (
    cluster_by_correlation,
    compute_gene_correlations,
    correlate_columns,
)
from epiweave.covariation.downsampling import compute_feature_values, downsample_to_equal_depth
from epiweave.errors import InputError, format_examples
from epiweave.numerics.moments import compute_mean_and_variance
from epiweave.numerics.sparse import compute_marginal_sums, replace_values
from epiweave.numerics.trends import compute_running_median
from epiweave.qc.features.gene_lookup import find_genes, require_genes
from epiweave.settings import CovariationSettings

MIN_MOLECULES = 10
MIN_FEATURES = 5
GENES_PER_MODULE = 5
DEFAULT_MIN_CORRELATION = 0.1
# In standard errors of r: about one unrelated gene in 30,000 exceeds this.
MIN_CORRELATION_Z_SCORE = 4
# A variable gene exceeds these: total molecules, cells with 2 or more, and excess dispersion.
MIN_RAW_MOLECULES, MIN_MULTI_COUNT_CELLS, MIN_EXCESS_DISPERSION = 20, 2, 0.03


def find_programme(
    data: AnnData,
    listed_genes: Sequence[str] | None,
    settings: CovariationSettings,
    rng: np.random.Generator,
) -> tuple[AnnData, pd.DataFrame]:
    """Return the counts of the listed or anchor-correlated genes, and a table of all genes.

    Genes outside the programme have `module` 0.
    """
    genes = compute_gene_statistics(data, settings, rng)
    if listed_genes is None:
        is_selected = select_anchored_genes(genes, data.n_obs, settings)
    else:
        is_selected = np.isin(np.arange(data.n_vars), find_genes(data.var, listed_genes))
    _require_features(is_selected.sum(), "of the programme are in the data")
    counts, programme_genes = data.X[:, is_selected], genes[is_selected]
    correlations = compute_gene_correlations(compute_feature_values(counts, rng))
    n_modules = min(len(programme_genes) // GENES_PER_MODULE, settings["n_modules"])
    leaves, modules = cluster_by_correlation(correlations, n_modules)
    is_kept = _select_modules(modules, settings["keep_modules"], settings["drop_modules"])
    programme_genes = programme_genes.assign(
        module=modules, is_kept=is_kept, is_feature=is_kept & programme_genes["varies"]
    )
    _require_features(programme_genes["is_feature"].sum(), "of the kept modules vary between cells")
    cells, varm = data.obs.filter(["sample", "barcode"]), {"correlations": correlations}
    programme = AnnData(counts, cells, programme_genes.assign(leaf=np.argsort(leaves)), varm=varm)
    return programme, genes.assign(
        module=programme_genes["module"].reindex(genes.index, fill_value=0)
    )


def compute_gene_statistics(
    data: AnnData, settings: CovariationSettings, rng: np.random.Generator
) -> pd.DataFrame:
    """Compute each gene's correlation with the anchors and library size, and its `varies` flag."""
    totals, gene_totals = compute_marginal_sums(data.X)
    downsampled, rows = downsample_to_equal_depth(data.X, round(np.quantile(totals, 0.05)), rng)
    genes = pd.DataFrame(
        {"molecules": compute_marginal_sums(downsampled)[1].astype(int)}, data.var_names
    )
    genes["size_correlation"] = correlate_columns(downsampled, totals[rows, None])[:, 0]
    for kind, names in (("anchor", settings["anchors"]), ("anti_anchor", settings["anti_anchors"])):
        if names:
            columns = require_genes(data.var, names, f"covariation.{kind}s")
            correlations = correlate_columns(downsampled, downsampled[:, columns].toarray())
            genes[f"best_{kind}"] = data.var_names[columns][correlations.argmax(axis=1)]
            genes[f"{kind}_correlation"] = correlations.max(axis=1)
    genes["excess_dispersion"] = compute_excess_dispersion(downsampled)
    n_multi_count_cells = compute_marginal_sums(
        replace_values(downsampled, (downsampled.data > 1).view(np.uint8))
    )[1]
    is_measured = (gene_totals > MIN_RAW_MOLECULES) & (n_multi_count_cells > MIN_MULTI_COUNT_CELLS)
    return genes.assign(varies=is_measured & (genes["excess_dispersion"] > MIN_EXCESS_DISPERSION))


def compute_excess_dispersion(counts: csr_matrix) -> np.ndarray:
    """Compute log2(variance / mean) minus its trend on the mean.

    The trend is fitted on all genes, not only the programme's.
    """
    (mean, variance), n_cells = compute_mean_and_variance(counts), counts.shape[0]
    dispersion = np.log2((variance * n_cells + 10) / (mean * n_cells + 10))
    is_expressed = mean * n_cells > MIN_MOLECULES
    excess = np.zeros(len(mean))
    if is_expressed.any():
        excess[is_expressed] = dispersion[is_expressed] - compute_running_median(
            dispersion[is_expressed], mean[is_expressed]
        )
    return excess


def select_anchored_genes(
    genes: pd.DataFrame, n_cells: int, settings: CovariationSettings
) -> np.ndarray:
    """Return a mask of the genes that belong to the programme."""
    min_correlation = settings["min_correlation"]
    if min_correlation == "auto":
        min_correlation = max(DEFAULT_MIN_CORRELATION, MIN_CORRELATION_Z_SCORE / np.sqrt(n_cells))
    threshold = np.maximum(genes.get("anti_anchor_correlation", 0), min_correlation)
    is_selected = genes["anchor_correlation"] > threshold
    is_selected &= genes["size_correlation"] <= settings["max_size_correlation"]
    if settings["add_size_correlation"] is not None:
        is_selected |= genes["size_correlation"] > settings["add_size_correlation"]
    return (is_selected & (genes["molecules"] > MIN_MOLECULES)).to_numpy()


def _select_modules(modules: np.ndarray, keep: Sequence[int], drop: Sequence[int]) -> np.ndarray:
    if unknown := sorted({*keep, *drop} - set(modules)):
        cause = f"there is no module {format_examples(unknown)}"
        raise InputError("Setting covariation", cause, f"Use numbers from 1 to {modules.max()}")
    return np.isin(modules, keep or modules) & ~np.isin(modules, drop)


def _require_features(count: int, description: str) -> None:
    if count < MIN_FEATURES:
        cause = f"{count} genes {description}, but at least {MIN_FEATURES} are required"
        hint = "Use more or higher-expressed genes, keep more modules, or lower min_correlation"
        raise InputError("Setting covariation", cause, hint)
