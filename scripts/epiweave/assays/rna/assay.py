"""The `Assay` implementation for gene expression."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING

from epiweave.assays.protocol import (
    Analysis,
    Assay,
    QcMetric,
    StepRecords,
    ValueScale,
)
from epiweave.assays.separability import DEFAULT_MIN_AGGREGATE_SCORE, SeparabilityCriteria
from epiweave.io.input_formats import MATRIX_FORMATS, locate_rna
from epiweave.settings import GenomeSettings, ProjectSettings

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from anndata import AnnData
    from scipy.sparse import csr_matrix

DEEP_LIBRARY_FEATURE_COUNT = 2_500
_SIZE_FACTORS = {
    "library_size": "library size",
    "pooled": "pooling-based size factors (Lun et al. 2016)",
    "rle": "zero-aware RLE size factors (Senabouth et al. 2019)",
}


class RnaAssay(Assay):
    name = "rna"
    formats = MATRIX_FORMATS
    pairing_rank = 0

    depth_setting = "min_counts"
    cell_calling_settings = ("min_counts", "max_ambient_fdr")
    qc_metrics = (QcMetric("mito_fraction", "max_mito_fraction", flag_ratio=3, flag_floor=0.1),)

    # See benchmarks/calibration.py.
    default_tests = MappingProxyType(
        {
            "counts": "negative_binomial",
            "normalised": "stratified_wilcoxon",
            "log": "stratified_wilcoxon",
        }
    )
    has_gene_features = True
    embeds_log_expression = True
    analyses = frozenset(
        {
            Analysis.CONTRASTS,
            Analysis.COVARIATION,
            Analysis.EXPRESSION_SUMMARY,
            Analysis.TOPIC_GENE_SETS,
        }
    )

    title = "Expression"
    marker_title = "Marker genes"

    def locate_input(self, path: Path, declared_format: str) -> tuple[Path, str]:
        return locate_rna(path, declared_format)

    def get_value_scale(self, settings: ProjectSettings) -> ValueScale:
        return settings["rna"]["values"]

    def list_referenced_columns(self, settings: ProjectSettings) -> list[tuple[str, str]]:
        batch = settings["rna"]["normalisation"]["batch"]
        return [(batch, "rna.normalisation.batch")] if batch else []

    def select_gene_space(self, space_kinds: Mapping[str, str]) -> str:
        return next(iter(space_kinds))

    def select_separability_criteria(self, features_per_cell: pd.Series) -> SeparabilityCriteria:
        """Use the feature score, which is the sole criterion for deep libraries."""
        import numpy as np

        score = float(np.interp(np.log10(len(features_per_cell)), [3, 4], [40, 150]))
        if features_per_cell.median() > DEEP_LIBRARY_FEATURE_COUNT:
            return SeparabilityCriteria(
                "log", 0.01, 1, 0.5, 0.7, score, None, has_aggregate_fallback=True
            )
        return SeparabilityCriteria("log", 0.01, 1, 0.3, 0.7, score, DEFAULT_MIN_AGGREGATE_SCORE)

    def compute_final_values(self, data: AnnData, marker_columns: np.ndarray) -> csr_matrix:
        from epiweave.assays.values import compute_log_values

        return compute_log_values(data)

    def describe_features(self, steps: StepRecords, feature_count: int) -> Iterator[str]:
        factors = _SIZE_FACTORS[steps["filter"]["normalisation"]["method"]]
        scaling_text = {
            "counts": f"Counts were divided by {factors} and log-transformed",
            "normalised": "The normalised input values were log-transformed",
            "log": "The log-transformed input values were used",
        }[steps["count"]["values"]]
        gene_count = min(steps["normalise"]["n_variable"], feature_count)
        yield f"{scaling_text}, and the {gene_count:,} most variable genes were used."

    def generate_skipped_notices(
        self, data: AnnData, steps: StepRecords, genome: GenomeSettings, has_motifs: bool
    ) -> Iterator[str]:
        if (scale := steps["count"]["values"]) != "counts":
            yield f"Doublet detection was skipped, because rna.values is {scale}, not counts."
