"""Warnings about low-quality samples."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
from anndata import AnnData

from epiweave.assays.protocol import Assay
from epiweave.clustering.flags import find_failing_metrics, list_flag_columns
from epiweave.qc.cell_calling import KEPT, list_sample_records
from epiweave.qc.features.feature_lists import find_shared_features
from epiweave.report.formatting import format_column_name, format_number
from epiweave.report.sections.quality import drop_background_statuses

MIN_QC_PASS_FRACTION = 2 / 3
MIN_RELATIVE_CELL_COUNT = 0.1
MIN_MEDIAN_FRAGMENTS = 1_000
MIN_TSS_ENRICHMENT = 2


def get_threshold_setting(assay: Assay, metric: str) -> str:
    settings = {qc_metric.column: qc_metric.setting for qc_metric in assay.qc_metrics}
    return f"{assay.name}.qc.{settings.get(metric, assay.depth_setting)}"


def generate_sample_warnings(
    assay: Assay, data: AnnData, status_counts: pd.DataFrame
) -> Iterator[str]:
    cell_counts = drop_background_statuses(assay, data, status_counts)
    medians = data.obs.filter([*list_flag_columns(assay.qc_metrics), "n_fragments"]).astype(float)
    medians = medians.groupby(data.obs["sample"], observed=True).median()
    for sample in list_sample_records(data):
        name = sample["name"]
        problems = [
            *_check_cell_counts(assay, sample, cell_counts),
            *_check_metric_medians(assay, name, medians),
            *check_tss_profile(sample),
        ]
        if problems:
            yield f"The {assay.name} sample {name} {'. It '.join(problems)}."


def _check_cell_counts(
    assay: Assay, sample: Mapping[str, Any], cell_counts: pd.DataFrame
) -> Iterator[str]:
    thresholds, counts = sample["limits"], cell_counts.loc[sample["name"]]
    removed = counts[counts.index.isin(thresholds["reason"])]
    if counts[KEPT] < MIN_QC_PASS_FRACTION * (counts[KEPT] + removed.sum()):
        setting = thresholds["setting"][thresholds["reason"] == removed.idxmax()].iloc[0]
        setting = "outlier_mads" if setting.endswith("_by_mad") else setting
        yield (
            f"lost {removed.sum():,} of {counts[KEPT] + removed.sum():,} cells in QC, most often "
            f'with status "{removed.idxmax()}". If these are valid cells, relax '
            f"{assay.name}.qc.{setting}"
        )
    elif counts.sum() < MIN_RELATIVE_CELL_COUNT * (
        median_count := cell_counts[KEPT].drop(counts.name).median()
    ):
        yield (
            f"has {counts[KEPT]:,} cells, against a median of {median_count:,.0f} in "
            f"other samples. If more are expected, lower {get_threshold_setting(assay, 'depth')}"
        )


def _check_metric_medians(assay: Assay, name: str, medians: pd.DataFrame) -> Iterator[str]:
    if name not in medians.index:
        return
    sample_medians, other_medians = medians.loc[name], medians.drop(name).median()
    for metric in (
        outlier_metrics := find_failing_metrics(sample_medians, other_medians, assay.qc_metrics)
    ):
        yield (
            f"may be of low quality. {format_column_name(metric)} has a median of "
            f"{format_number(sample_medians[metric])}, against "
            f"{format_number(other_medians[metric])} in other samples. Tighten "
            f"{get_threshold_setting(assay, metric)}, or remove the sample from the sample sheet"
        )
    if (
        "depth" not in outlier_metrics
        and sample_medians.get("n_fragments", MIN_MEDIAN_FRAGMENTS) < MIN_MEDIAN_FRAGMENTS
    ):
        yield (
            f"has low sequencing depth (median {sample_medians['n_fragments']:,.0f} fragments), "
            "so similar cell types may not separate. If some barcodes are background, raise "
            f"{get_threshold_setting(assay, 'depth')}"
        )


def check_tss_profile(sample: Mapping[str, Any]) -> Iterator[str]:
    if (profile := sample.get("curves", {}).get("tss_profile")) is not None:
        centre = profile["Enrichment"][profile.iloc[:, 0].abs() < 100].mean()
        if centre < MIN_TSS_ENRICHMENT:
            yield (
                f"has a flat TSS profile (enrichment {centre:.1f} at the TSS). Either library "
                "quality is low, or genome.genes is for another assembly"
            )


def generate_feature_list_warnings(assay: str, data: AnnData) -> Iterator[str]:
    if unshared_count := (~find_shared_features(data.var)).sum():
        yield (
            f"{unshared_count:,} of {data.n_vars:,} {assay} features are missing from at least "
            "one sample's matrix, and are tested only in the samples that contain them. To "
            "compare all samples on every feature, quantify them on a common feature set."
        )
