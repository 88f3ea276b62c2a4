"""Report section on differentially methylated regions."""

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.io.results.provenance import parse_step_settings
from epiweave.report.formatting import format_column_name, format_count
from epiweave.report.page.elements import Element, Plot, Section, Table, Text
from epiweave.report.plots import panels as plots

MAX_TABLE_ROWS = 20
METHODS = (
    "Differentially methylated regions between {contrast[column]} {contrast[a]} and {contrast[b]} "
    "were detected by a scan with Welch's t statistic (following Kremer et al. 2024), at a false "
    "discovery rate of {differential_regions[max_adjusted_p]:g} estimated by permuting cell "
    "labels."
)


def build_differential_regions_section(candidates: AnnData, file: str) -> Section:
    settings = parse_step_settings(candidates.uns)["differential_regions"]
    regions, in_a = candidates.var, candidates.obs["in_a"]
    a, b = (str(settings["contrast"][side]) for side in "ab")
    significant_regions = regions[regions["significant"]]
    elements: list[Element] = [
        Text(
            f"{a} ({format_count(in_a.sum(), 'cell')}) against {b} ({(~in_a).sum():,}): "
            f"{len(significant_regions):,} of {len(regions):,} candidate regions are "
            "differentially methylated at a false discovery rate of "
            f"{settings['differential_regions']['max_adjusted_p']:g}."
        )
    ]
    if regions.empty:
        elements.append(Text("No region is covered in enough cells of both groups to be tested."))
    if len(significant_regions):
        caption = (
            f"Top regions from {file}. Labels were permuted across cells, not donors, so the "
            "p-values apply to these cells and do not generalise to other donors."
        )
        elements += [
            _plot_regions(regions, a, b),
            Table(_format_region_table(significant_regions, a, b), caption),
        ]
    title = f"Differential regions: {settings['name']}"
    return Section(title, elements, methods=METHODS.format_map(settings))


def _format_region_table(significant_regions: pd.DataFrame, a: str, b: str) -> pd.DataFrame:
    columns = ["level_a", "level_b", "t", "adjusted_p", "nearest_gene", "gene_distance"]
    headings = {"level_a": f"Methylation in {a}", "level_b": f"Methylation in {b}", "t": "t"}
    table = significant_regions.head(MAX_TABLE_ROWS)[columns].rename(
        columns=lambda name: headings.get(name, format_column_name(name))
    )
    return table.rename_axis("Region").reset_index()


def _plot_regions(regions: pd.DataFrame, a: str, b: str) -> Plot:
    figure, (level_axes, statistic_axes) = plots.create_panels(2, 2, 3.2)
    significant, t = regions["significant"].to_numpy(), regions["t"].to_numpy()
    colours = np.where(significant, plots.BLUE, plots.GREY)[::-1]
    x, y = regions[["level_a", "level_b"]].to_numpy()[::-1].T
    level_axes.scatter(x, y, s=6, c=colours, linewidths=0, rasterized=True)
    level_axes.set(xlabel=f"Methylation in {a}", ylabel=f"Methylation in {b}")
    plots.draw_histogram(statistic_axes, t[significant], t[~significant], "Welch's t")
    plots.set_log_scale(statistic_axes, "y")
    statistic_axes.set_ylabel("Regions")
    return Plot(figure, "Candidate regions. Significant regions are blue.")
