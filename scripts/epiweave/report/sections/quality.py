"""Report section on per-sample QC metrics and filtering."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from anndata import AnnData

from epiweave.assays.protocol import Assay
from epiweave.qc.barcode_status import build_barcode_table
from epiweave.qc.cell_calling import KEPT, NON_CELL_STATUSES, list_sample_records
from epiweave.report.formatting import format_column_name
from epiweave.report.page.elements import Element, Plot, Section, Table, Text
from epiweave.report.plots import panels as plots
from epiweave.report.plots.palette import lookup_group_colours

MAX_EXPANDED_SAMPLES = 3
MAX_PLOTTED_SAMPLES = 16
CURVE_DESCRIPTIONS = {
    "tss_profile": "A high-quality library has a sharp peak at the TSS.",
    "tss_level": "Methylation should dip at TSSs.",
}
DOUBLET_SCORE_DESCRIPTION = "The doublet score (0 to 1) measures similarity to simulated doublets."


def count_barcodes_by_status(qc: AnnData, data: AnnData) -> pd.DataFrame:
    """Count barcodes by sample (rows) and status (columns), with `KEPT` first."""
    cells = AnnData(obs=data.obs[[]], uns=data.uns)
    status = build_barcode_table(qc.obs[["sample", "barcode", "status"]], cells)
    status_counts = (
        status.groupby(["sample", "status"], observed=False).size().unstack(fill_value=0)
    )
    return status_counts[sorted(status_counts, key=lambda name: name != KEPT)]


def drop_background_statuses(
    assay: Assay, data: AnnData, status_counts: pd.DataFrame
) -> pd.DataFrame:
    """Drop the status columns of barcodes that were not called as cells."""
    low_depth_statuses = [
        reason
        for sample in list_sample_records(data)
        for reason in _list_low_depth_statuses(assay, sample)
    ]
    return status_counts.drop(columns=[*NON_CELL_STATUSES, *low_depth_statuses], errors="ignore")


def _list_low_depth_statuses(assay: Assay, sample: Mapping[str, Any]) -> list[str]:
    """Return the statuses of the depth thresholds that separate cells from empty droplets.

    The depth threshold of a plate-based assay is an ordinary QC filter, and is not included.
    """
    thresholds = sample["limits"]
    return list(thresholds["reason"][thresholds["setting"].isin(assay.cell_calling_settings)])


def build_quality_section(
    assay: Assay, qc: AnnData, data: AnnData, status_counts: pd.DataFrame
) -> Section:
    samples, cells = list_sample_records(qc), data.obs
    barcodes = qc.obs.join(cells.filter(["frip"]))
    thresholded_metrics = [metric for sample in samples for metric in sample["limits"]["metric"]]
    thresholded_metrics = [
        metric for metric in thresholded_metrics if metric != "ambient_fdr"
    ]  # NaN for deep cells
    unthresholded_metrics = [metric.column for metric in assay.qc_metrics if not metric.setting]
    metrics = list(
        barcodes.filter(list(dict.fromkeys([*thresholded_metrics, *unthresholded_metrics]))).dropna(
            axis=1, how="all"
        )
    )
    medians = (
        cells.groupby("sample", observed=True)[metrics].median().rename(columns=format_column_name)
    )
    by_column = {metric.column: metric.description for metric in assay.qc_metrics}
    by_column["doublet_score"] = DOUBLET_SCORE_DESCRIPTION
    descriptions = [by_column[metric] for metric in metrics if by_column.get(metric)]
    elements: list[Element] = [
        Table(
            _add_sample_column(status_counts.rename(columns=format_column_name)),
            "Barcode counts by QC status. cells.tsv.gz lists every barcode.",
        ),
        Table(
            _add_sample_column(medians), " ".join(["Medians of cells passing QC.", *descriptions])
        ),
        *_plot_qc_curves(samples, cells["sample"].cat.categories),
    ]
    by_sample = barcodes.groupby("sample", observed=False)
    cell_counts = drop_background_statuses(assay, data, status_counts)
    plotted_samples = (
        (cell_counts[KEPT] / cell_counts.sum(axis=1)).fillna(0).nsmallest(MAX_PLOTTED_SAMPLES).index
    )
    if len(plotted_samples) < len(samples):
        elements.append(
            Text(
                f"Histograms cover the {len(plotted_samples)} samples with the lowest QC pass rate."
            )
        )
    for sample in samples:
        name = sample["name"]
        details: list[Element] = [Text(_describe_thresholds(sample))]
        if name in plotted_samples:
            details = [_plot_qc_histograms(assay, sample, by_sample.get_group(name), metrics)]
        collapsed = len(samples) > MAX_EXPANDED_SAMPLES
        elements.append(
            Section(f"Sample {name}", [*details, *_build_record_sections(sample)], collapsed)
        )
    return Section("Quality control", elements)


def _add_sample_column(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename_axis(index="Sample", columns=None).reset_index()


def _plot_qc_curves(samples: list[Mapping[str, Any]], nonempty_samples: pd.Index) -> list[Plot]:
    names = list(dict.fromkeys(name for sample in samples for name in sample.get("curves", {})))
    if not names:
        return []
    colours = lookup_group_colours(nonempty_samples, [sample["name"] for sample in samples])
    figure, panels = plots.create_panels(len(names), 2, 2.8)
    for name, axes in zip(names, panels, strict=True):
        for colour, sample in zip(colours, samples, strict=True):
            if (curve := sample["curves"].get(name)) is not None:
                axes.plot(*curve.to_numpy().T, color=colour, lw=1)
                axes.set(xlabel=curve.columns[0], ylabel=curve.columns[1])
        axes.set_ylim(bottom=0)
    descriptions = [CURVE_DESCRIPTIONS[name] for name in names if name in CURVE_DESCRIPTIONS]
    plots.add_legend(panels[-1], [sample["name"] for sample in samples], colours)
    return [
        Plot(figure, " ".join(["Aggregate profiles of each sample's barcodes.", *descriptions]))
    ]


def _plot_qc_histograms(
    assay: Assay, sample: Mapping[str, Any], barcodes: pd.DataFrame, metrics: list[str]
) -> Plot:
    thresholds = sample["limits"].dropna(subset="value")
    metrics = [metric for metric in metrics if barcodes[metric].nunique() > 1] or metrics[:1]
    figure, panels = plots.create_panels(len(metrics), 4, 2.1)
    is_kept, depth_threshold = barcodes["status"] == KEPT, sample["limits"].iloc[0]
    # Other metrics are noisy in near-empty barcodes, which would dominate the histograms.
    passes_depth = ~barcodes["status"].isin(
        [depth_threshold["reason"], *_list_low_depth_statuses(assay, sample), *NON_CELL_STATUSES]
    )
    for metric, axes in zip(metrics, panels, strict=True):
        values, is_plotted = (
            barcodes[metric].to_numpy(float),
            passes_depth | (metric == depth_threshold["metric"]),
        )
        plots.draw_histogram(
            axes,
            values[is_kept],
            values[is_plotted & ~is_kept],
            format_column_name(metric),
            log=metric.startswith("n_"),
        )
        for value in thresholds["value"][thresholds["metric"] == metric]:
            axes.axvline(value, color=plots.RED, lw=1.2)
    panels[0].set_ylabel("Barcodes")
    return Plot(
        figure,
        "Retained (blue) and removed (grey) barcodes, with thresholds in red. "
        f"{_describe_thresholds(sample)}",
    )


def _describe_thresholds(sample: Mapping[str, Any]) -> str:
    applied = "; ".join(
        f"{threshold.setting} {threshold.value:,.6g} "
        f"({'automatic' if threshold.automatic else 'fixed'})"
        for threshold in sample["limits"].dropna(subset="value").round({"value": 3}).itertuples()
    )
    hint = " A sample sheet column of the same name overrides a threshold for this sample."
    return f"Thresholds: {applied or 'none'}." + hint * bool(applied)


def _build_record_sections(sample: Mapping[str, Any]) -> list[Section]:
    if not (records := sample.get("records")):
        return []
    status_counts = pd.Series(records).sort_values(ascending=False).rename(format_column_name)
    table = Table(status_counts.rename_axis("Status").reset_index(name="Records"))
    return [Section("Input records", [table], collapsed=True)]
