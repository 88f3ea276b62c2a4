"""The report's summary: main results, warnings and skipped analyses."""

from collections.abc import Iterator

from epiweave.io.results.provenance import parse_step_settings
from epiweave.report.page.elements import Summary
from epiweave.report.results import AssayResults, ReportInputs
from epiweave.report.sections.expression import generate_expression_warnings
from epiweave.report.sections.integration import generate_batch_warnings
from epiweave.report.sections.optional.annotation import generate_annotation_warnings
from epiweave.report.sections.optional.multiome import (
    build_joint_overview,
    generate_pairing_warnings,
)
from epiweave.report.sections.optional.topics import generate_topic_warnings
from epiweave.report.sections.optional.trajectory import generate_trajectory_warnings
from epiweave.report.sections.spaces import generate_space_warnings
from epiweave.report.summary import skipped_analyses
from epiweave.report.summary.cluster_warnings import generate_cluster_warnings
from epiweave.report.summary.overview import build_assay_overview
from epiweave.report.summary.sample_warnings import (
    generate_feature_list_warnings,
    generate_sample_warnings,
)


def build_summary(results: ReportInputs) -> Summary:
    summary, sections = Summary(), results.settings["sections"]
    for assay in results.assays:
        summary.findings.append(
            build_assay_overview(assay.definition, assay.data, assay.markers, assay.status_counts)
        )
        summary.warnings += _generate_assay_warnings(assay)
        summary.skipped += _generate_skipped_notices(assay)
    if (joint := results.joint) is not None:
        summary.findings.append(build_joint_overview(joint))
        summary.warnings += [
            *generate_pairing_warnings(joint),
            *generate_trajectory_warnings("paired", joint),
        ]
        if results.inputs.get_paths("multiome_changes") and "trajectory" not in joint.uns:
            summary.skipped.append(skipped_analyses.describe_skipped_trajectory("multiome"))
    if "regulation" in sections:
        summary.skipped += skipped_analyses.list_skipped_regulation_notices(results.regulation)
    summary.skipped += skipped_analyses.generate_unconfigured_notices(
        results.settings["assays"], sections
    )
    return summary


def _generate_assay_warnings(assay: AssayResults) -> Iterator[str]:
    name, data = assay.name, assay.data
    yield from generate_sample_warnings(assay.definition, data, assay.status_counts)
    yield from generate_feature_list_warnings(name, data)
    yield from generate_space_warnings(name, assay.spaces, not data.uns["marker_effects"].empty)
    yield from generate_cluster_warnings(assay.definition, data)
    yield from generate_batch_warnings(name, data)
    yield from generate_trajectory_warnings(name, data)
    yield from generate_topic_warnings(name, data)
    yield from generate_annotation_warnings(name, data)
    yield from assay.definition.generate_warnings(data, parse_step_settings(data.uns))
    if assay.expression is not None:
        yield from generate_expression_warnings(data, assay.expression)


def _generate_skipped_notices(assay: AssayResults) -> Iterator[str]:
    name, data, settings = assay.name, assay.data, assay.settings
    yield from skipped_analyses.generate_skipped_assay_notices(
        assay.definition, data, settings["genome"], assay.motifs is not None
    )
    if assay.list_paths("changes") and "trajectory" not in data.uns:
        yield skipped_analyses.describe_skipped_trajectory(name)
    if "topics" in settings["sections"]:
        yield from skipped_analyses.generate_skipped_topic_notices(
            assay.definition, data, bool(settings["gene_sets"])
        )
