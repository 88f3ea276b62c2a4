"""The report's chapters and the order of their sections.

The motif and regulation modules are slow to import, so they are imported only when their results
exist.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from anndata import AnnData

from epiweave.assays.registry import ASSAYS
from epiweave.io.results.h5ad import read_annotation, read_result
from epiweave.io.results.tables import read_markers
from epiweave.io.spaces import load_genes
from epiweave.report.methods.provenance import (
    build_methods_section,
    build_provenance_section,
    collect_software_versions,
)
from epiweave.report.methods.text import GENE_ACTIVITY_METHODS, generate_methods_sentences
from epiweave.report.page.cluster_details import ClusterEvidence, MarkerSet
from epiweave.report.page.elements import Element, Section
from epiweave.report.page.explorer import build_explorer_section
from epiweave.report.plots.tracks import CoverageTracks
from epiweave.report.results import AssayResults, ReportInputs
from epiweave.report.sections.clusters import build_clusters_section
from epiweave.report.sections.contrasts import build_contrast_section
from epiweave.report.sections.coverage import build_coverage_section
from epiweave.report.sections.embedding import build_embedding_section
from epiweave.report.sections.expression import (
    build_expression_section,
    build_requested_genes_section,
)
from epiweave.report.sections.integration import build_integration_section
from epiweave.report.sections.markers import build_markers_section
from epiweave.report.sections.methylation import build_differential_regions_section
from epiweave.report.sections.optional.annotation import (
    build_annotation_section,
    build_shared_markers_section,
)
from epiweave.report.sections.optional.covariation import build_covariation_section
from epiweave.report.sections.optional.links import build_links_section
from epiweave.report.sections.optional.multiome import PAIRED_TITLE, build_pairing_section
from epiweave.report.sections.optional.topics import (
    build_paired_topics_section,
    build_topics_section,
)
from epiweave.report.sections.optional.trajectory import build_trajectory_section
from epiweave.report.sections.quality import build_quality_section
from epiweave.report.sections.spaces import build_spaces_section


def build_chapters(results: ReportInputs) -> list[Section]:
    evidence = {assay.name: _build_cluster_evidence(assay) for assay in results.assays}
    n_explorers = len(results.assays) + (results.joint is not None)
    chapters = [
        _build_assay_chapter(assay, evidence[assay.name], n_explorers) for assay in results.assays
    ]
    if results.joint is not None:
        chapters += _generate_multiome_chapters(results, results.joint, evidence, n_explorers)
    for path in results.inputs.get_paths("shared_markers"):
        chapters.append(build_shared_markers_section(read_markers(path)))
    if results.regulation is not None:
        from epiweave.report.sections.optional.regulation import build_regulation_chapter

        models, requested_genes = (
            read_result(results.inputs.regulation_models),
            results.settings["genes"],
        )
        chapters.append(
            build_regulation_chapter(
                models, results.regulation, results.inputs.multiome, requested_genes
            )
        )
    software_versions = {
        pair for assay in results.assays for pair in collect_software_versions(assay.data)
    }
    return [*chapters, build_methods_section(chapters, software_versions)]


def _build_cluster_evidence(assay: AssayResults) -> ClusterEvidence:
    value_type = assay.definition.plotted_values
    title, final_path = assay.definition.marker_title, assay.list_paths("final")[0]
    markers = [MarkerSet(title, assay.markers, final_path, value_type, features=assay.data.var)]
    if assay.gene_markers is not None and len(assay.gene_markers):
        gene_counts_path = assay.list_paths("gene_counts")[0]
        markers.append(MarkerSet("Gene activity", assay.gene_markers, gene_counts_path, "counts"))
    evidence = ClusterEvidence(assay.definition.title, assay.data.obs, markers)
    for directory in assay.list_paths("tracks"):
        evidence.tracks = CoverageTracks.from_directory(
            directory, assay.data, assay.inputs.read_optional("genes", load_genes)
        )
    if assay.motifs is not None:
        from epiweave.report.sections.optional.motifs import select_cluster_motifs

        evidence.motifs = select_cluster_motifs(assay.motifs)
    return evidence


def _build_assay_chapter(
    assay: AssayResults, evidence: ClusterEvidence, n_explorers: int
) -> Section:
    sections: list[Element] = [
        build_explorer_section(assay.data, [evidence], n_explorers),
        *_generate_processing_sections(assay),
        *_generate_marker_sections(assay, evidence),
        *_generate_optional_sections(assay),
        build_provenance_section(assay.data),
    ]
    sentences = generate_methods_sentences(assay.definition, assay.data, assay.main_space.n_vars)
    return Section(assay.definition.title, sections, methods=" ".join(sentences))


def _generate_processing_sections(assay: AssayResults) -> Iterator[Section]:
    data = assay.data
    yield build_quality_section(assay.definition, assay.qc, data, assay.status_counts)
    if assay.expression is not None:
        yield build_expression_section(data, assay.expression)
    yield build_embedding_section(assay.main_space)
    if len(assay.spaces) > 1:
        labels = data.uns.get("labels", {}).get("column")
        yield build_spaces_section(assay.spaces, data.obs[labels] if labels else None)
    if "X_unintegrated" in data.obsm:
        yield build_integration_section(data)
    yield build_clusters_section(data)
    if "annotation" in data.uns:
        yield build_annotation_section(data)


def _generate_marker_sections(assay: AssayResults, evidence: ClusterEvidence) -> Iterator[Section]:
    yield build_markers_section(
        assay.definition, "Markers", assay.markers, f"{assay.name}/markers.tsv", assay.data
    )
    for activity in map(read_annotation, assay.list_paths("gene_activity")):
        if activity.n_vars and assay.gene_markers is not None:
            file = f"{assay.name}/gene_activity/markers.tsv"
            section = build_markers_section(
                assay.definition, "Gene activity", assay.gene_markers, file, activity
            )
            yield replace(
                section, methods=GENE_ACTIVITY_METHODS.format_map(assay.settings["gene_activity"])
            )
    if evidence.tracks:
        tables = [markers.table for markers in reversed(evidence.markers)]
        yield build_coverage_section(evidence.tracks, tables, assay.settings["loci"])
    if assay.expression is not None and assay.expression.n_vars:
        yield build_requested_genes_section(assay.data, assay.expression)
    if assay.motifs is not None:
        from epiweave.report.sections.optional.motifs import build_motifs_section

        yield build_motifs_section(assay.motifs)


def _generate_optional_sections(assay: AssayResults) -> Iterator[Section]:
    name, data = assay.name, assay.data
    for path in assay.list_paths("links"):
        yield build_links_section(read_result(path))
    for path in assay.list_paths("contrasts"):
        contrast, clusters = path.name.split(".")[0], data.obs["cluster"].cat.categories
        yield build_contrast_section(name, contrast, read_markers(path), clusters, assay.settings)
    for path in assay.list_paths("regions"):
        result_path = f"{name}/differential_regions/{path.stem}.tsv"
        yield build_differential_regions_section(read_result(path), result_path)
    for path in assay.list_paths("changes"):
        yield build_trajectory_section(name, data, read_result(path))
    if "topics" in assay.settings["sections"]:
        yield build_topics_section(
            name, data, assay.read_table("topics"), assay.read_table("topic_gene_sets")
        )
    if paths := assay.list_paths("covariation"):
        yield build_covariation_section(*map(read_result, paths))


def _generate_multiome_chapters(
    results: ReportInputs, joint: AnnData, evidence: Mapping[str, ClusterEvidence], n_explorers: int
) -> Iterator[Section]:
    inputs, path = results.inputs, results.inputs.multiome
    assays = {name: read_annotation(path, f"mod/{name}") for name in joint.uns["weights"].index}
    tables = dict(zip(assays, map(read_markers, inputs.get_paths("multiome_markers")), strict=True))
    paired_evidence = [
        evidence[name].restrict_to_modality(path, f"mod/{name}", assay_data.obs, tables[name])
        for name, assay_data in assays.items()
    ]
    changes, links = (
        map(read_result, inputs.get_paths(f"multiome_{kind}")) for kind in ("changes", "links")
    )
    sections: list[Element] = [
        build_explorer_section(joint, paired_evidence, n_explorers),
        build_pairing_section(joint, assays),
        build_clusters_section(joint),
        *(
            build_markers_section(
                ASSAYS[name],
                f"{ASSAYS[name].marker_title} of the joint clusters",
                table,
                f"multiome/{name}_markers.tsv",
                AnnData(uns=joint.uns["markers"][name]),
            )
            for name, table in tables.items()
        ),
        *(build_trajectory_section("multiome", joint, assay_data) for assay_data in changes),
        *map(build_links_section, links),
        build_provenance_section(joint),
    ]
    yield Section(PAIRED_TITLE, sections)
    for correlations in map(read_markers, inputs.get_paths("topic_correlations")):
        topic_assays = {
            ASSAYS[name].title: data for name, data in assays.items() if "X_topics" in data.obsm
        }
        yield build_paired_topics_section(joint, topic_assays, correlations)
