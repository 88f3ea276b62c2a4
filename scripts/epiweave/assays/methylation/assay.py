"""The `Assay` implementation for DNA methylation."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING

from epiweave.assays.protocol import (
    SPACE_DESCRIPTIONS,
    Analysis,
    Assay,
    QcMetric,
    StepRecords,
)
from epiweave.assays.separability import DEFAULT_MIN_AGGREGATE_SCORE, SeparabilityCriteria
from epiweave.io.cytosines.layouts import CYTOSINE_FORMATS
from epiweave.io.input_formats import locate_methylation

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from anndata import AnnData
    from scipy.sparse import csr_matrix

_SPACES = SPACE_DESCRIPTIONS | {
    "variable_regions": "variably methylated regions, detected following Kremer et al. 2024"
}


class MethylationAssay(Assay):
    name = "methylation"
    formats = CYTOSINE_FORMATS
    pairing_rank = 2
    identifying_layer = "methylated"

    depth_setting = "min_sites"
    qc_metrics = (
        QcMetric(
            "mCCC",
            "max_mccc",
            "mCCC estimates the bisulfite non-conversion rate.",
            flag_ratio=3,
            flag_floor=0.03,
        ),
        QcMetric("mCG"),
        QcMetric("mGCH"),
        QcMetric("mWCG"),
    )

    default_tests = MappingProxyType({"levels": "observed_t"})
    has_centred_gene_signal = True
    analyses = frozenset({Analysis.DIFFERENTIAL_REGIONS})

    title = "Methylation"
    marker_title = "Marker regions"
    effect_description = (
        "The effect is a log2 odds ratio of methylation; negative is hypomethylated."
    )
    plotted_values = "levels"

    def locate_input(self, path: Path, declared_format: str) -> tuple[Path, str]:
        return locate_methylation(path, declared_format)

    def select_gene_space(self, space_kinds: Mapping[str, str]) -> str:
        """Prefer a configured space, which may set `context`."""
        return next((name for name, kind in space_kinds.items() if kind == "genes"), "gene_bodies")

    def select_separability_criteria(self, features_per_cell: pd.Series) -> SeparabilityCriteria:
        return SeparabilityCriteria("level", 0.01, 0.2, 0, 0, None, DEFAULT_MIN_AGGREGATE_SCORE)

    def compute_final_values(self, data: AnnData, marker_columns: np.ndarray) -> csr_matrix:
        """Store the markers' missing values as NaN: scanpy plots an absent entry as 0."""
        from epiweave.numerics.sparse import store_gaps_as_nan

        return store_gaps_as_nan(data.X, marker_columns)

    def compute_gene_signal(self, data: AnnData) -> csr_matrix:
        from epiweave.assays.methylation.normalisation import compute_hypomethylation

        return compute_hypomethylation(data.X)

    def describe_features(self, steps: StepRecords, feature_count: int) -> Iterator[str]:
        space, normalisation = steps["count"]["space"], steps["normalise"]
        feature_text = _SPACES[steps["count"]["counted"]].format_map(space)
        yield (
            f"{space['context']} methylation was measured in {feature_count:,} features: "
            f"{feature_text}."
        )
        if normalisation["missing"] == "skip":
            adjustment = (
                ", adjusted for each cell's global methylation level"
                * normalisation["remove_global_level"]
            )
            yield f"Only observed values were used{adjustment}."
        else:
            yield "Missing values were imputed with each feature's mean."

    def generate_warnings(self, data: AnnData, steps: StepRecords) -> Iterator[str]:
        from epiweave.assays.methylation.diagnostics import generate_methylation_warnings

        return generate_methylation_warnings(data, steps)
