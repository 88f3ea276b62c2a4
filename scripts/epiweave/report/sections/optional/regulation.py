"""Report chapter on the regulatory potential models and their downstream analyses."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.io.results.h5mu import read_modality_counts
from epiweave.io.results.provenance import parse_step_settings
from epiweave.qc.features.gene_lookup import find_genes
from epiweave.regulation.branch_genes import BRANCH_GENE_CLASSES
from epiweave.regulation.potential.pools import N_FOLDS
from epiweave.report.formatting import format_column_name
from epiweave.report.page.elements import Element, Plot, Section, Table, Text
from epiweave.report.plots import panels as plots
from epiweave.report.plots.loci import plot_locus
from epiweave.report.summary.skipped_analyses import SKIPPED_REGULATION_NOTICES

RESULT_DIRECTORY = "multiome/regulation"
MAX_TABLE_ROWS = 15
MAX_DRIVERS_PER_QUERY = 5
LOCI_PER_CLASS = 2
CLASS_COLOURS = {"flat": plots.GREY, "LITE": plots.BLUE, "NITE": plots.RED}
HEADINGS = {
    "nite_score": "NITE score",
    "nite_share": "Fraction of gain from NITE",
    "lite_gain": "LITE gain",
    "upstream_decay": "Upstream decay (bp)",
    "downstream_decay": "Downstream decay (bp)",
    "n_peaks": "Peaks",
    "n_genes": "Genes",
    "opening": "log2 accessibility change",
    "effect": "log2 fold change vs sister",
    "effect_over_parent": "log2 fold change vs parent",
}


def build_regulation_chapter(
    models: AnnData, findings: AnnData, multiome: Path, requested_genes: Sequence[str]
) -> Section:
    """Build the chapter, with a locus plot for each of `requested_genes`."""
    titles = _select_plotted_genes(models.var, findings.uns["branch_genes"], requested_genes)
    counts = read_modality_counts(multiome, "rna", models.obs_names, titles.index).to_df()
    loci = [
        Section(title, [plot_locus(counts.iloc[:, index], models, findings)], collapsed=index > 0)
        for index, title in enumerate(titles)
    ]
    sections: list[Element] = [
        Section("Local and genome-wide models", list(_generate_model_elements(models, findings))),
        Section("Loci", list(loci)),
        Section("Genes at branch points", list(_generate_branch_elements(findings))),
        Section("Driver factors", [_build_driver_table(findings)]),
    ]
    return Section(
        "Regulation", sections, methods=" ".join(_generate_methods_sentences(models, findings))
    )


def _generate_methods_sentences(models: AnnData, findings: AnnData) -> Iterator[str]:
    max_distance = parse_step_settings(models.uns)["model_regulation"]["reach"]
    yield (
        f"Each gene's counts were modelled from peaks within {max_distance / 1000:g} kb of its "
        "TSS (LITE), and with genome-wide accessibility added (NITE), following Lynch et al. "
        f"2022. The models were fitted to {models.varm['lite'].shape[1]} pools of cells "
        f"with similar accessibility, and compared by {N_FOLDS}-fold cross-validation over cells."
    )
    if "drivers" in findings.uns:
        yield "Driver factors were ranked by probabilistic in-silico deletion of their peaks."


def _generate_model_elements(models: AnnData, findings: AnnData) -> Iterator[Element]:
    genes, class_counts = (
        models.var.rename_axis("gene").reset_index(),
        models.var["kind"].value_counts(),
    )
    yield Text(
        f"{models.n_vars:,} genes were modelled in {models.n_obs:,} of the "
        f"{models.uns['n_paired']:,} paired cells. {class_counts.get('LITE', 0):,} are predicted "
        f"by local accessibility (LITE). {class_counts.get('NITE', 0):,} are predicted much "
        f"better with genome-wide accessibility (NITE). For {class_counts.get('flat', 0):,}, "
        "neither model significantly outperforms the gene's mean (flat). "
        f"{_describe_unmodelled_genes(models.uns['not_modelled'])}"
    )
    yield _plot_model_overview(models, findings)
    locus_columns = ["n_peaks", "promoter_share", "upstream_decay", "downstream_decay"]
    for kind, columns in {"NITE": ["nite_score", "nite_share"], "LITE": ["lite_gain"]}.items():
        if len(gene_subset := genes[genes["kind"] == kind].nlargest(MAX_TABLE_ROWS, columns[0])):
            caption = f"Top {kind} genes. Full table: {RESULT_DIRECTORY}/genes.tsv."
            yield _build_table(gene_subset[["gene", *columns, *locus_columns]], caption)
    yield _build_gene_set_table(findings)


def _describe_unmodelled_genes(genes: pd.DataFrame) -> str:
    counts = genes["not_modelled"].astype(str).value_counts()
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in counts.items())
    return f"Not modelled: {reasons}." if reasons else ""


def _plot_model_overview(models: AnnData, findings: AnnData) -> Plot:
    figure, (gain_axes, decay_axes, umap_axes) = plots.create_panels(3, 3, 3.2)
    for kind, colour in CLASS_COLOURS.items():
        gene_subset = models.var.loc[models.var["kind"] == kind, ["lite_gain", "nite_gain"]].clip(
            lower=0
        )
        x, y = gene_subset.to_numpy().T
        gain_axes.scatter(x, y, s=7, c=colour, linewidths=0, rasterized=True)
    gain_axes.set(xscale="symlog", yscale="symlog", title="Gain in held-out log-likelihood")
    gain_axes.set(xlabel="LITE over the mean", ylabel="NITE over LITE", xlim=-0.3, ylim=-0.3)
    plots.add_legend(gain_axes, list(CLASS_COLOURS), list(CLASS_COLOURS.values()))
    lite_genes, edges = models.var[models.var["kind"] == "LITE"], np.geomspace(0.5, 1000, 30)
    for index, side in enumerate(["upstream", "downstream"]):
        kilobases = (lite_genes[f"{side}_decay"].dropna() / 1000).clip(edges[0], edges[-1])
        heights = np.histogram(kilobases, edges)[0]
        decay_axes.stairs(
            heights, edges, color=plots.get_palette_colour(index), label=side.capitalize()
        )
    decay_axes.set(xscale="log", xlabel="kb", ylabel="LITE genes", title="Decay distance")
    decay_axes.legend(fontsize=8)
    decay_axes.locator_params("y", integer=True)
    for axis in (gain_axes.xaxis, gain_axes.yaxis, decay_axes.xaxis):
        axis.set_major_formatter("{x:,.0f}")
    plots.scatter_cells(umap_axes, findings.obsm["X_umap"], models.obs["nite_score"], "NITE score")
    caption = (
        "A peak's weight halves with each decay distance; the estimate stays near 15 kb when the "
        "data are uninformative. In cells with a high NITE score, expression diverges from local "
        "accessibility."
    )
    return Plot(figure, caption)


def _build_gene_set_table(findings: AnnData) -> Element:
    if "nite_gene_sets" not in findings.uns:
        return Text("Gene sets were not tested among the NITE genes, because gene_sets is not set.")
    if (gene_sets := _select_significant_rows(findings, "nite_gene_sets")).empty:
        return Text("No gene set is enriched among the NITE genes.")
    caption = (
        "Gene sets enriched among the NITE genes. Full table: "
        f"{RESULT_DIRECTORY}/nite_gene_sets.tsv."
    )
    return _build_table(gene_sets.drop(columns=["p", "genes"]).head(MAX_TABLE_ROWS), caption)


def _generate_branch_elements(findings: AnnData) -> Iterator[Element]:
    genes = findings.uns["branch_genes"]
    if "trajectory" not in findings.uns:
        yield Text(SKIPPED_REGULATION_NOTICES["trajectory"])
    elif genes.empty:
        yield Text("The trajectory has no branch point with differentially expressed genes.")
    else:
        counts = pd.crosstab(genes["branch"], genes["class"].astype(str))
        caption = (
            "Genes upregulated in a branch relative to its sister branch. For branch-primed "
            "genes, accessibility increases before expression; for terminal genes it does not. "
            f"Full table: {RESULT_DIRECTORY}/branch_genes.tsv."
        )
        yield _build_table(
            counts.reindex(columns=BRANCH_GENE_CLASSES, fill_value=0).reset_index(), caption
        )
        for branch, gene_subset in genes.groupby("branch", observed=True):
            top_rows = gene_subset.groupby("class", observed=True).head(MAX_TABLE_ROWS // 2)
            table = top_rows.sort_values("class", kind="stable").drop(columns=["parent", "branch"])
            yield Section(f"Top genes of {branch}", [_build_table(table)], collapsed=True)


def _build_driver_table(findings: AnnData) -> Element:
    if "drivers" not in findings.uns:
        return Text(SKIPPED_REGULATION_NOTICES["drivers"])
    if (drivers := _select_significant_rows(findings, "drivers")).empty:
        return Text(
            f"No transcription factor is significant. All tests: {RESULT_DIRECTORY}/drivers.tsv."
        )
    top_rows = drivers.groupby("query", observed=True).head(MAX_DRIVERS_PER_QUERY)
    caption = (
        "Transcription factors ranked by in-silico deletion of their peaks from the models of "
        "each gene set. Loss is the fraction of the LITE likelihood gain that the deletion "
        "removes. Factors with similar motifs cannot be distinguished. Full table: "
        f"{RESULT_DIRECTORY}/drivers.tsv."
    )
    return _build_table(top_rows.drop(columns=["score", "p"]), caption)


def _select_plotted_genes(
    genes: pd.DataFrame, by_branch: pd.DataFrame, requested_genes: Sequence[str]
) -> pd.Series:
    """Return the section title of each gene to plot, indexed by gene."""
    primed = by_branch[by_branch["class"] == BRANCH_GENE_CLASSES[0]]
    genes_by_reason = {
        "named in report.genes": [
            genes.index[row] for row in find_genes(genes, requested_genes) if row >= 0
        ],
        BRANCH_GENE_CLASSES[0]: primed.drop_duplicates("branch")["gene"][:LOCI_PER_CLASS],
        "LITE": genes.loc[genes["kind"] == "LITE", "lite_gain"].nlargest(LOCI_PER_CLASS).index,
        "NITE": genes.loc[genes["kind"] == "NITE", "nite_score"].nlargest(LOCI_PER_CLASS).index,
    }
    titles: dict[str, str] = {}
    for reason, names in genes_by_reason.items():
        titles |= {name: f"{name}, {reason}" for name in names if name not in titles}
    return pd.Series(titles or {genes.index[0]: f"{genes.index[0]}, flat"})


def _select_significant_rows(findings: AnnData, name: str) -> pd.DataFrame:
    table = findings.uns[name]
    return table[table["adjusted_p"] <= findings.uns["max_adjusted_p"]]


def _build_table(table: pd.DataFrame, caption: str = "") -> Table:
    return Table(
        table.rename(columns=lambda name: HEADINGS.get(name, format_column_name(name))), caption
    )
