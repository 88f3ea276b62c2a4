"""Notices about skipped analyses, each with its cause."""

from collections.abc import Collection, Iterator

from anndata import AnnData

from epiweave.assays.protocol import Analysis, Assay
from epiweave.assays.registry import select_assays
from epiweave.errors import format_examples
from epiweave.genome.intervals import has_coordinates
from epiweave.io.results.provenance import parse_step_settings
from epiweave.qc.cell_calling import list_sample_records
from epiweave.qc.doublets import MIN_CELLS
from epiweave.report.formatting import format_list
from epiweave.settings import GenomeSettings

# An optional analysis runs if the configuration has a section of its name.
GENERAL_ANALYSES = ["integration", "annotation", "contrasts", "trajectory", "topics"]
ASSAY_ANALYSES = {"covariation": Analysis.COVARIATION, "links": Analysis.LINKS}
REGULATION_ASSAYS = {"rna", "atac"}
_MISSING_GENOME_FILE_NOTICES = {
    "genes": "TSS profiles, gene activity and nearest genes were skipped",
    "sizes": "Contigs were taken from the data, and the assembly was not checked",
    "blacklist": "No blacklisted regions were removed",
}
SKIPPED_REGULATION_NOTICES = {
    "trajectory": "Genes at branch points were skipped, because the paired cells have no "
    "trajectory. See trajectory.root.",
    "drivers": "Driver factors were skipped, because there are no motif hits. Set genome.fasta "
    "or motifs.chip.",
}


def generate_skipped_assay_notices(
    assay: Assay, data: AnnData, genome: GenomeSettings, has_motifs: bool
) -> Iterator[str]:
    from_reads = any("contigs" in sample for sample in list_sample_records(data))
    if has_coordinates(data.var):
        for file, consequence in _MISSING_GENOME_FILE_NOTICES.items():
            if not genome.get(file) and (from_reads or file != "sizes"):
                yield f"{consequence}, because genome.{file} is not set."
    yield from assay.generate_skipped_notices(
        data, parse_step_settings(data.uns), genome, has_motifs
    )
    yield from _generate_skipped_doublet_notices(assay.name, data)


def generate_unconfigured_notices(
    assays: Collection[str], sections: Collection[str]
) -> Iterator[str]:
    """Yield a notice of analyses that `assays` support but the configured `sections` omit."""
    applicable = [*GENERAL_ANALYSES]
    applicable += [
        name for name, analysis in ASSAY_ANALYSES.items() if select_assays(assays, analysis)
    ]
    applicable += ["regulation"] * REGULATION_ASSAYS.issubset(assays)
    if unconfigured := [name for name in applicable if name not in sections]:
        yield (
            f"Not configured: {format_list(unconfigured)}. To run one, add a configuration "
            "section of that name."
        )


def generate_skipped_topic_notices(
    assay: Assay, data: AnnData, has_gene_sets: bool
) -> Iterator[str]:
    if "X_topics" not in data.obsm:
        yield f"Topics were skipped for {assay.name}, because its values are not counts."
    elif Analysis.TOPIC_GENE_SETS in assay.analyses and not has_gene_sets:
        yield "Gene set enrichment was skipped, because gene_sets is not set."


def list_skipped_regulation_notices(findings: AnnData | None) -> list[str]:
    if findings is None:
        return ["Regulation was skipped, because genome.genes is not set."]
    return [text for key, text in SKIPPED_REGULATION_NOTICES.items() if key not in findings.uns]


def describe_skipped_trajectory(assay: str) -> str:
    if assay == "multiome":
        return (
            "The joint trajectory was skipped, because trajectory.root, "
            "trajectory.terminal_states or trajectory.keep matches no paired cell."
        )
    return f"The {assay} trajectory was skipped, because trajectory.root matches none of its cells."


def _generate_skipped_doublet_notices(assay: str, data: AnnData) -> Iterator[str]:
    if "doublet_score" in data.obs:
        scored_counts = data.obs.groupby("sample", observed=True)["doublet_score"].count()
        if len(names := scored_counts.index[scored_counts == 0]):
            yield (
                f"Doublet detection was skipped for the {assay} samples {format_examples(names)}, "
                f"because it requires at least {MIN_CELLS} cells and "
                f"{assay}.qc.filter_cells."
            )
