"""The `Assay` protocol: everything that the steps from `embed` on may know about an assay.

The Snakefile imports this module and its implementations, so they import NumPy only in methods.
"""

from collections.abc import Iterable, Mapping
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from epiweave.assays.separability import SeparabilityCriteria
from epiweave.settings import GenomeSettings, ProjectSettings

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from anndata import AnnData
    from scipy.sparse import csr_matrix

type ValueScale = Literal["counts", "normalised", "log", "levels"]
# The settings that each step recorded in a result's provenance, parsed from JSON.
type StepRecords = Mapping[str, Any]

SPACE_DESCRIPTIONS = {
    "windows": "{size:,} bp windows",
    "promoters": "promoters",
    "genes": "genes",
    "bed": "the regions of {path}",
}


class Analysis(Enum):
    """The analyses that apply to only some assays."""

    CONTRASTS = auto()
    COVARIATION = auto()
    DIFFERENTIAL_REGIONS = auto()
    EXPRESSION_SUMMARY = auto()
    GENE_ACTIVITY = auto()
    LINKS = auto()
    MOTIFS = auto()
    TOPIC_GENE_SETS = auto()
    TRACKS = auto()


class QcMetric(NamedTuple):
    """A column of `obs`, and the `qc` setting that filters on it.

    A cluster or sample is flagged if the ratio of its median to that of the other cells is beyond
    `flag_ratio`. The threshold on the median is at least `flag_floor`.
    """

    column: str
    setting: str | None = None
    description: str = ""
    flag_ratio: float | None = None
    flag_floor: float = 0


class Assay(Protocol):
    """What differs between assays. Subclass it to inherit the defaults, and list the subclass in
    `assays/registry.py`.
    """

    name: str

    # Input.
    formats: tuple[str, ...]
    # The settings sections whose keys a sample sheet column can override.
    sample_sections: tuple[str, ...] = ("qc",)
    # Among paired assays, the one with the lowest rank provides the cell names.
    pairing_rank: int
    # A layer that identifies an external h5ad as this assay.
    identifying_layer: str | None = None

    # Quality control.
    depth_setting: str
    # The `qc` settings that separate cells from empty droplets. A plate-based assay has none.
    cell_calling_settings: tuple[str, ...] = ()
    qc_metrics: tuple[QcMetric, ...]

    # Values and analyses.
    # The test for `markers.test: auto`, for each scale that the assay's values can have.
    default_tests: Mapping[ValueScale, str]
    has_gene_features: bool = False
    # Whether the embedded matrix holds log expression, as opposed to sparse, weighted detections.
    embeds_log_expression: bool = False
    # Whether `compute_gene_signal` is centred on 0, so that its mean is no measure of scale.
    has_centred_gene_signal: bool = False
    analyses: frozenset[Analysis]

    # Report.
    title: str
    marker_title: str
    effect_description: str = "The effect is a log2 fold change."
    # How the explorer plots X of the final AnnData.
    plotted_values: Literal["logs", "levels"] = "logs"
    # Names of the changes along a trajectory, indexed by [is transient][is an increase].
    change_patterns: tuple[tuple[str, str], ...] = (("falls", "rises"), ("dips", "peaks"))

    @property
    def has_levels(self) -> bool:
        """Whether values are fractions, of which an entry that is not stored is missing."""
        return "levels" in self.default_tests

    def locate_input(self, path: Path, declared_format: str) -> tuple[Path, str]:
        """Return the input that a sample sheet's `path` refers to, and its format."""

    def get_value_scale(self, settings: ProjectSettings) -> ValueScale:
        """Return the scale of `counts.h5ad`, which the count rule stores in `uns["values"]`."""
        return next(iter(self.default_tests))

    def list_referenced_columns(self, settings: ProjectSettings) -> list[tuple[str, str]]:
        """Return each `obs` column that the assay's own settings name, with the setting."""
        return []

    def list_cluster_spaces(self, is_matrix: bool) -> list[str]:
        """Return the feature spaces derived from clusters, which the final AnnData prefers."""
        return []

    def select_gene_space(self, space_kinds: Mapping[str, str]) -> str:
        """Return the space whose features are genes, given the configured spaces' kinds."""

    def get_gene_upstream(self, settings: ProjectSettings) -> int:
        """Return the number of bases upstream of a gene that count towards its signal."""
        return 0

    def select_separability_criteria(self, features_per_cell: pd.Series) -> SeparabilityCriteria:
        """Return the values of `clustering.separability` that `auto` resolves to."""

    def compute_final_values(self, data: AnnData, marker_columns: np.ndarray) -> csr_matrix:
        """Return X of the final AnnData. Users are expected to plot `marker_columns`."""

    def compute_gene_signal(self, data: AnnData) -> csr_matrix:
        """Convert a cells x genes matrix to a scale on which higher means more active."""
        from epiweave.assays.values import compute_linear_values
        from epiweave.numerics.sparse import log_normalise

        return log_normalise(compute_linear_values(data))

    def describe_features(self, steps: StepRecords, feature_count: int) -> Iterable[str]:
        """Return methods sentences on counting and normalisation in the clustered space."""

    def describe_final_features(self, steps: StepRecords, feature_count: int) -> Iterable[str]:
        """Return methods sentences on a feature space derived from the clusters."""
        return ()

    def generate_warnings(self, data: AnnData, steps: StepRecords) -> Iterable[str]:
        """Return the report's assay-specific warnings about the final AnnData."""
        return ()

    def generate_skipped_notices(
        self, data: AnnData, steps: StepRecords, genome: GenomeSettings, has_motifs: bool
    ) -> Iterable[str]:
        """Return the report's notices of assay-specific steps that were skipped."""
        return ()
