"""The `Assay` implementation for chromatin accessibility."""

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
from epiweave.io.input_formats import MATRIX_FORMATS, locate_atac
from epiweave.settings import GenomeSettings, ProjectSettings

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from anndata import AnnData
    from scipy.sparse import csr_matrix

CLUSTER_PEAKS = "cluster_peaks"
_SPACES = SPACE_DESCRIPTIONS | {"peaks": "peaks called on all cells pooled"}
_COUNTING = {
    "paired_insertion": "Paired insertions (Miao and Kim 2024)",
    "insertion": "Insertions",
    "fragment": "Fragments",
}
_NORMALISATIONS = {
    "balanced": "weighted to equalise their noise variance",
    "tfidf": "weighted by TF-IDF (Stuart et al. 2021)",
    "idf": "weighted by inverse document frequency (Zhang et al. 2024)",
    "library_size": "scaled to the median depth and log-transformed",
}


class AtacAssay(Assay):
    name = "atac"
    formats = ("fragments", "bam", *MATRIX_FORMATS)
    sample_sections = ("qc", "bam")
    pairing_rank = 1

    depth_setting = "min_fragments"
    cell_calling_settings = ("min_fragments",)
    qc_metrics = (
        QcMetric(
            "tss_enrichment",
            "min_tss_enrichment",
            "TSS enrichment is insertion density at TSSs over background.",
            flag_ratio=1 / 2,
        ),
        QcMetric("mito_fraction", "max_mito_fraction", flag_ratio=3, flag_floor=0.1),
        QcMetric(
            "accessible_fraction",
            "min_accessible_fraction",
            "Accessible fraction is the fraction of counts in enriched windows.",
        ),
        QcMetric(
            "nucleosome_signal",
            "max_nucleosome_signal",
            "Nucleosome signal is the ratio of mononucleosomal to nucleosome-free fragments.",
        ),
        QcMetric("duplicate_fraction"),
        QcMetric("frip", description="FRiP is the fraction of fragments in peaks."),
    )

    default_tests = MappingProxyType({"counts": "poisson"})  # see benchmarks/calibration.py
    analyses = frozenset(
        {
            Analysis.CONTRASTS,
            Analysis.GENE_ACTIVITY,
            Analysis.LINKS,
            Analysis.MOTIFS,
            Analysis.TRACKS,
        }
    )

    title = "Accessibility"
    marker_title = "Marker peaks"
    change_patterns = (("closes", "opens"), ("closes briefly", "opens briefly"))

    def locate_input(self, path: Path, declared_format: str) -> tuple[Path, str]:
        return locate_atac(path, declared_format)

    def list_cluster_spaces(self, is_matrix: bool) -> list[str]:
        return [] if is_matrix else [CLUSTER_PEAKS]

    def select_gene_space(self, space_kinds: Mapping[str, str]) -> str:
        return "gene_activity"

    def get_gene_upstream(self, settings: ProjectSettings) -> int:
        return settings["atac"]["gene_activity"]["upstream"]

    def select_separability_criteria(self, features_per_cell: pd.Series) -> SeparabilityCriteria:
        return SeparabilityCriteria("ratio", 0.01, 1, 0.05, 0.5, None, DEFAULT_MIN_AGGREGATE_SCORE)

    def compute_final_values(self, data: AnnData, marker_columns: np.ndarray) -> csr_matrix:
        from epiweave.numerics.sparse import log_normalise

        return log_normalise(data.X)

    def describe_features(self, steps: StepRecords, feature_count: int) -> Iterator[str]:
        counting, normalisation = steps["count"], steps["normalise"]
        if (space := counting.get("space", {})).get("kind") in _SPACES:
            feature_text = _SPACES[space["kind"]].format_map(space)
            yield f"{_COUNTING[counting['counting']]} were counted in {feature_text}."
        ranking = steps["filter"]["filter"]["rank_by"]
        yield (
            f"The {feature_count:,} features of highest {ranking} were "
            f"{'binarised and ' * normalisation['binarise']}"
            f"{_NORMALISATIONS[normalisation['method']]}."
        )

    def describe_final_features(self, steps: StepRecords, feature_count: int) -> Iterator[str]:
        if steps["finish"]["space"] == CLUSTER_PEAKS:
            peaks = steps["call_peaks"]["peaks"]
            yield (
                "MACS3 (Zhang et al. 2008) called peaks in each cluster and in all cells at q < "
                f"{peaks['q_value']:g}, and their summits were merged into {feature_count:,} peaks "
                f"of {peaks['width']:,} bp."
            )

    def generate_skipped_notices(
        self, data: AnnData, steps: StepRecords, genome: GenomeSettings, has_motifs: bool
    ) -> Iterator[str]:
        from epiweave.genome.intervals import has_coordinates

        if not has_coordinates(data.var):
            yield (
                "The features have no coordinates, so gene activity, nearest genes and motifs were "
                "skipped. Use feature names such as chr1:100-600 in the matrix."
            )
        elif not has_motifs and not genome["fasta"]:
            yield "Motifs were skipped, because genome.fasta is not set."
        if (space := steps["finish"]["space"]) == "matrix":
            yield (
                "Peak calling, TSS enrichment and coverage were skipped, because the atac input is "
                "a matrix. They need fragments or BAMs in the sample sheet's path."
            )
        elif space != CLUSTER_PEAKS:
            yield (
                f"There are fewer peaks than atac.peaks.min_peaks, so the feature space {space!r} "
                "was used instead."
            )
