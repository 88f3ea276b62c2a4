"""Regulation models from paired counts, as a cells x modelled genes AnnData without `X`."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csc_matrix
from scipy.special import ndtr

from epiweave.assays.values import compute_size_factors
from epiweave.differential.statistics import adjust_p_values
from epiweave.errors import InputError, format_examples
from epiweave.genome.feature_names import require_coordinates
from epiweave.genome.genes import compute_tss_positions
from epiweave.genome.intervals import COORDINATES
from epiweave.numerics.sparse import compute_marginal_sums, compute_reciprocal
from epiweave.qc.features.gene_lookup import match_genes_to_annotation
from epiweave.regulation.potential.accessibility import denoise_accessibility
from epiweave.regulation.potential.loci import Loci, find_loci
from epiweave.regulation.potential.models import PairedCounts, fit_gene_models
from epiweave.regulation.potential.pools import Pools
from epiweave.settings import RegulationSettings

MIN_CELLS = 200
NOT_ANNOTATED, RARELY_DETECTED, NO_PEAK = (
    "not in genome.genes",
    "detected in too few cells",
    "no peak nearby",
)
_SOURCE = "Setting regulation"


def model_regulation(
    rna: AnnData,
    atac: AnnData,
    annotation: pd.DataFrame,
    batches: np.ndarray,
    settings: RegulationSettings,
    rng: np.random.Generator,
) -> AnnData:
    """Fit the LITE and NITE models of each gene.

    `rna` and `atac` have counts of the same cells in `X`, and `atac` has an ATAC-only
    `X_embedding`.
    """
    _validate_atac(atac)
    genes, loci = select_modelled_genes(rna, atac.var, annotation, settings)
    columns = np.flatnonzero(genes["not_modelled"] == "")
    cells = build_paired_counts(rna, atac, batches, rng)
    models = fit_gene_models(cells, columns, loci, settings["promoter"])
    var = genes.iloc[columns].drop(columns="not_modelled")
    var = classify_genes(var.join(models.genes.set_axis(var.index)), settings)
    scores = compute_nite_scores(models.cell_gains, cells.rna[:, columns].getnnz(axis=1))
    obs = {"pool": cells.pools.labels, "size": cells.sizes, "batch": batches}
    return AnnData(
        obs=pd.DataFrame(obs | {"nite_score": scores}, rna.obs_names),
        var=var,
        varm={**models.by_pool, "weights": models.weights},
        uns={
            "not_modelled": genes[genes["not_modelled"] != ""],
            "accessibility": cells.accessibility._asdict(),
            "peaks": atac.var[COORDINATES],
        },
    )


def build_paired_counts(
    rna: AnnData, atac: AnnData, batches: np.ndarray, rng: np.random.Generator
) -> PairedCounts:
    """Pool cells by accessibility only, so that held-out expression cannot leak into a fit."""
    pools = Pools.from_embedding(atac.obsm["X_embedding"], batches, rng)
    by_peak, depths = csc_matrix(atac.X), compute_marginal_sums(atac.X)[0]
    accessibility = denoise_accessibility(by_peak, depths, pools)
    return PairedCounts(
        csc_matrix(rna.X), compute_size_factors(rna), by_peak, depths, pools, accessibility
    )


def select_modelled_genes(
    rna: AnnData, peaks: pd.DataFrame, annotation: pd.DataFrame, settings: RegulationSettings
) -> tuple[pd.DataFrame, Loci]:
    """Return all genes with any reason for exclusion, and the loci of the modelled genes."""
    rows = match_genes_to_annotation(rna.var, annotation)
    n_cells = compute_marginal_sums(rna.X, 0)[1].astype(int)
    min_cells = max(settings["min_cells"], settings["min_cell_share"] * rna.n_obs)
    reasons = np.select(
        [rows < 0, n_cells < min_cells], [NOT_ANNOTATED, RARELY_DETECTED], ""
    ).astype(object)
    candidates = np.flatnonzero(reasons == "")
    if not len(candidates):
        raise _build_no_genes_error(rna, annotation, is_annotated=bool((rows >= 0).any()))
    annotated_genes = annotation.iloc[rows[candidates]]
    masked_genes = annotation if settings["mask_promoters"] else None
    loci = find_loci(annotated_genes, peaks, settings["reach"], settings["promoter"], masked_genes)
    if not loci.n_peaks.any():
        cause = (
            f"no peak (on {format_examples(peaks['chrom'].unique())}) lies near a gene "
            f"(on {format_examples(annotated_genes['chrom'].unique())})"
        )
        raise InputError("Setting genome.genes", cause, "Use genes from the peaks' assembly")
    reasons[candidates[loci.n_peaks == 0]] = NO_PEAK
    positions = annotated_genes[["chrom", "strand"]].assign(
        tss=compute_tss_positions(annotated_genes), n_peaks=loci.n_peaks
    )
    positions = positions.astype({"tss": "Int64", "n_peaks": "Int64"}).set_axis(
        rna.var_names[candidates]
    )
    genes = rna.var.filter(["feature_id"]).join(positions)
    genes = genes.assign(n_cells=n_cells, not_modelled=reasons)
    return genes, loci.select_genes(np.flatnonzero(loci.n_peaks))


def compute_nite_scores(gains: np.ndarray, detections: np.ndarray) -> np.ndarray:
    """Compute the likelihood ratio statistic, scaled down by detection count (Lynch 2022)."""
    return 2 * gains / (1 + detections / max(np.median(detections), 1))


def classify_genes(genes: pd.DataFrame, settings: RegulationSettings) -> pd.DataFrame:
    """Add adjusted p-values, NITE scores and `kind`.

    `kind` is NITE if the genome-wide model adds a significant and large enough fraction of the
    gain, else LITE if the local model is significant, else flat.
    """
    lite, nite = (genes[f"{model}_gain"].to_numpy() for model in ("lite", "nite"))
    lite_p, nite_p = (
        adjust_p_values(ndtr(-genes[f"{model}_z"].to_numpy())) for model in ("lite", "nite")
    )
    nite_fraction = nite.clip(0) * compute_reciprocal(lite.clip(0) + nite.clip(0))
    is_nite = (nite_p <= settings["max_adjusted_p"]) & (nite_fraction >= settings["min_nite_share"])
    return genes.drop(columns=["lite_z", "nite_z"]).assign(
        lite_adjusted_p=lite_p,
        nite_adjusted_p=nite_p,
        nite_share=nite_fraction,
        nite_score=compute_nite_scores(nite, genes["n_cells"].to_numpy()),
        kind=np.select([is_nite, lite_p <= settings["max_adjusted_p"]], ["NITE", "LITE"], "flat"),
    )


def _validate_atac(atac: AnnData) -> None:
    require_coordinates(atac.var, "regulation")
    if atac.n_obs < MIN_CELLS:
        cause = f"at least {MIN_CELLS} cells with both assays are required; got {atac.n_obs}"
        raise InputError(_SOURCE, cause, "Remove the regulation section")


def _build_no_genes_error(
    rna: AnnData, annotation: pd.DataFrame, *, is_annotated: bool
) -> InputError:
    if is_annotated:
        hint = "Lower regulation.min_cells or regulation.min_cell_share"
        return InputError(_SOURCE, "no gene is detected in enough cells", hint)
    cause = f"none of its genes ({format_examples(annotation.index)}) is in the expression matrix"
    hint = f"Use an annotation with the matrix's gene names ({format_examples(rna.var_names)})"
    return InputError("Setting genome.genes", cause, hint)
