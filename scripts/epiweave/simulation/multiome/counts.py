"""Sampling of multiome counts from a regulatory network and per-cell programme activities."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from epiweave.simulation.multiome.development import FACTORS

# Mean counts of a typical droplet cell, per peak and per variable gene.
FRAGMENTS_PER_PEAK = 0.1
MOLECULES_PER_GENE = 0.8


class RegulatoryModel:
    """The effect sizes of a simulated regulatory network, from which counts are sampled."""

    def __init__(
        self,
        genes: pd.DataFrame,
        peaks: pd.DataFrame,
        enhancers: pd.DataFrame,
        is_bound: pd.DataFrame,
        activities: pd.DataFrame,
        rng: np.random.Generator,
    ) -> None:
        self.genes, self.gc = genes, (peaks["gc"] - peaks["gc"].mean()).to_numpy()
        is_promoter = peaks["is_promoter"].to_numpy()
        # Binding raises an enhancer's accessibility about sixfold. A promoter is constitutively
        # accessible, and changes less.
        strength = rng.normal(1.8, 0.4, is_bound.shape) * np.where(is_promoter, 0.3, 1)[:, None]
        self.effects = (is_bound.to_numpy() * strength).T
        self.log_baseline = (
            rng.normal(1.6 * is_promoter + 2 * self.gc, 0.7) - self.effects.max(0) / 2
        )
        edge_indices = (
            genes.index.get_indexer(enhancers["gene"]),
            peaks.index.get_indexer(enhancers["peak"]),
        )
        self.weights = csr_matrix(
            (enhancers["weight"].to_numpy(float), edge_indices), (len(genes), len(peaks))
        )
        self.loci = csr_matrix(self.weights > 0, dtype=float)
        self.loci = csr_matrix(self.loci.multiply(np.maximum(self.loci.sum(axis=0), 1).A1 ** -0.5))
        self.levels = rng.lognormal(0, 1, len(genes))
        self.dispersions = rng.lognormal(np.log(0.25), 0.5, len(genes))
        sample = activities.iloc[:500]
        accessibility = self._sample_accessibility(sample, rng)
        self.half_saturation = np.maximum(
            np.quantile(accessibility @ self.weights.T, 0.8, axis=0), 1e-9
        )
        self.peak_scale = FRAGMENTS_PER_PEAK / accessibility.mean()
        self.gene_scale = (
            MOLECULES_PER_GENE / self._compute_expression(sample, accessibility).mean()
        )

    def sample_counts(
        self, activities: pd.DataFrame, depth: float, rng: np.random.Generator
    ) -> tuple[csr_matrix, csr_matrix]:
        """Sample RNA and ATAC counts, with correlated depths and a GC bias per cell."""
        accessibility = self._sample_accessibility(activities, rng)
        shared_log_depth = rng.normal(0, 0.3, (len(accessibility), 1))
        assay_log_depths = rng.normal(0, 0.35, (2, len(accessibility), 1))
        rna_depth, atac_depth = depth * np.exp(shared_log_depth + assay_log_depths)
        expression = (
            self._compute_expression(activities, accessibility) * self.gene_scale * rna_depth
        )
        expression *= rng.gamma(1 / self.dispersions, self.dispersions, expression.shape)
        gc_bias = np.exp(rng.normal(0, 1, atac_depth.shape) * self.gc)
        rna, atac = (
            csr_matrix(rng.poisson(rates).astype(np.uint16))
            for rates in (expression, accessibility * gc_bias * self.peak_scale * atac_depth)
        )
        return rna, atac

    def _sample_accessibility(
        self, activities: pd.DataFrame, rng: np.random.Generator
    ) -> np.ndarray:
        """Sample accessibility, with per-cell noise for each peak and for each gene's enhancers."""
        activation = 3.0 * np.tanh(activities.to_numpy() @ self.effects / 3.0)
        locus_noise = rng.normal(0, 0.4, (len(activation), len(self.genes))) @ self.loci
        return np.exp(
            self.log_baseline + activation + locus_noise + rng.normal(0, 0.4, activation.shape)
        )

    def _compute_expression(
        self, activities: pd.DataFrame, accessibility: np.ndarray
    ) -> np.ndarray:
        kind, programme = self.genes["kind"].to_numpy(), self.genes["programme"]
        hill_term = (accessibility @ self.weights.T / self.half_saturation) ** 2
        local = hill_term / (1 + hill_term)
        late_programme = programme.map(
            {factor: f"late {stage}" for stage, factor in FACTORS.items()}
        )
        activity, gate = (
            activities.reindex(columns=names).to_numpy() for names in (programme, late_programme)
        )
        response = np.select(
            [kind == "local", kind == "primed", kind == "trans"],
            [local, local * gate, 0.6 * activity],
            0.3,
        )
        return self.levels * (0.05 + response)
