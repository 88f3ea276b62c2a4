"""Report section on a differential contrast."""

from collections.abc import Iterator, Sequence

import pandas as pd

from epiweave.differential.contrasts import ALL_CELLS
from epiweave.differential.volcano import label_highlighted_genes, select_volcano_points
from epiweave.qc.metadata.columns import CLUSTER_COLUMNS
from epiweave.report.formatting import format_list
from epiweave.report.methods.text import TEST_DESCRIPTIONS
from epiweave.report.page.elements import Element, Plot, Section, Text
from epiweave.report.plots.volcano_plots import is_significant, plot_volcanoes
from epiweave.report.results import ReportStepSettings
from epiweave.report.sections.markers import build_marker_table
from epiweave.settings import ContrastSettings

MIN_ROWS_PER_CLUSTER = 5
TARGET_ROW_COUNT = 20
_PSEUDOBULK_DESCRIPTIONS = {
    "deseq2": "summed into pseudobulk profiles and tested with PyDESeq2",
    "pseudobulk_t": "averaged into pseudobulk profiles and tested with a moderated t test",
}


def build_contrast_section(
    assay: str,
    name: str,
    table: pd.DataFrame,
    clusters: Sequence[str],
    settings: ReportStepSettings,
) -> Section:
    contrast = settings["contrasts"][name]
    title = "Contrast {name}: {column} {a} against {b}".format(name=name, **contrast)
    if table.empty:
        text = "No feature was tested: one group has too few cells or counts."
        return Section(title, [Text(text)])
    test, significant = table["test"].iloc[0], table[is_significant(table, settings["markers"])]
    elements: list[Element] = [
        Text(_describe_comparison(test, contrast["replicate"])),
        _plot_contrast_volcanoes(table, significant["cluster"].value_counts(), contrast, settings),
        *_describe_untested_clusters(table, clusters, contrast["column"]),
    ]
    if len(significant):
        rows_per_cluster = max(
            MIN_ROWS_PER_CLUSTER, TARGET_ROW_COUNT // significant["cluster"].nunique()
        )
        caption = f"Top differential features from {assay}/contrasts/{name}.tsv.gz."
        elements.append(build_marker_table(significant, rows_per_cluster, caption))
    methods = "Cells with {column} {a} were compared with {b} by {test}."
    return Section(
        title, elements, methods=methods.format_map(contrast | {"test": TEST_DESCRIPTIONS[test]})
    )


def _describe_comparison(test: str, replicate: str) -> str:
    if test in _PSEUDOBULK_DESCRIPTIONS:
        return f"The cells of each {replicate} were {_PSEUDOBULK_DESCRIPTIONS[test]}."
    return (
        f"One group has no replicates in {replicate!r}, so individual cells were compared by "
        f"{TEST_DESCRIPTIONS[test]}. The p-values apply only to these samples: condition is "
        "confounded with sample."
    )


def _plot_contrast_volcanoes(
    table: pd.DataFrame,
    significant_counts: pd.Series,
    contrast: ContrastSettings,
    settings: ReportStepSettings,
) -> Plot:
    points = {}
    for cluster, rows in table.groupby("cluster", sort=False):
        group_name = "All cells" if cluster == ALL_CELLS else f"Cluster {cluster}"
        title = f"{group_name}: {significant_counts.get(cluster, 0):,} significant"
        points[title] = select_volcano_points(
            rows, label_highlighted_genes(rows, settings["genes"])
        )
    caption = "Each point is a feature. Positive effects are higher in {column} {a}."
    return plot_volcanoes(points, settings["markers"], caption.format_map(contrast))


def _describe_untested_clusters(
    table: pd.DataFrame, clusters: Sequence[str], column: str
) -> Iterator[Text]:
    tested = set(table["cluster"].unique())
    untested = [cluster for cluster in clusters if cluster not in tested]
    if untested and column.lower() not in CLUSTER_COLUMNS:
        yield Text(f"Too few cells or replicates to test in cluster {format_list(untested, 'or')}.")
