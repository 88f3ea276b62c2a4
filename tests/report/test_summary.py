"""Summary warnings and notices, methods text, palette, subsampling and smoothing."""

import re
from functools import reduce
from operator import getitem
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from matplotlib import colormaps
from matplotlib.colors import to_rgba_array
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.distance import pdist

from epiweave import report
from epiweave.assays.registry import ASSAYS
from epiweave.clustering.flags import flag_clusters
from epiweave.io.results.h5ad import write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.io.results.rule_files import Files
from epiweave.report.methods.provenance import build_methods_section
from epiweave.report.methods.references import REFERENCES
from epiweave.report.page.cell_sampling import subsample_cells
from epiweave.report.page.elements import Section
from epiweave.report.plots.palette import COLOURS, assign_group_colours, unify_colour_categories
from epiweave.report.plots.stream_graphs import compute_running_means
from epiweave.report.results import ReportInputs
from epiweave.report.summary.cluster_warnings import generate_cluster_warnings
from epiweave.report.summary.findings import build_summary
from epiweave.report.summary.overview import build_assay_overview
from epiweave.report.summary.sample_warnings import generate_sample_warnings
from epiweave.report.summary.skipped_analyses import generate_unconfigured_notices
from epiweave.runtime.settings.validation import complete_settings

SETTINGS = complete_settings({"samples": "s.tsv", "integration": {"batch": "sample"}})
SETTING_PATTERN = re.compile(r"\b[a-z]+(?:\.[a-z_]+)+\b")
THRESHOLDS = pd.DataFrame(
    {"setting": ["min_fragments", "min_tss_enrichment"], "reason": ["shallow", "low TSS"]}
)
NORMAL_METRICS = {
    "depth": 5e3,
    "tss_enrichment": 9.0,
    "doublet_score": 0.05,
    "cluster_confidence": 0.9,
}
# Machado et al. 2009, on linear RGB.
COLOUR_VISION_MATRICES = {
    "normal": np.eye(3),
    "protan": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deutan": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritan": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}
ATAC = ASSAYS["atac"]


def create_final_anndata(where="cluster == ''", low_tss=0, **overrides):
    """Create 3 samples of 3 clusters, and their barcode counts by status.

    `overrides` sets column values in the cells that match the query `where`.
    """
    cells = pd.DataFrame({"sample": np.repeat(list("abc"), 90), "cluster": list("123") * 90})
    cells = cells.astype("category").assign(**NORMAL_METRICS).rename(str)
    for column, value in overrides.items():
        cells.loc[cells.eval(where), column] = value
    names = cells["cluster"].cat.categories
    samples = {name: {"name": name, "order": name, "limits": THRESHOLDS} for name in "abc"}
    clusters = {
        "summary": flag_clusters(cells, ATAC.qc_metrics).to_frame("flag"),
        "correlations": pd.DataFrame(np.eye(3), names, names),
    }
    uns = add_provenance_step(
        {"samples": samples, "clusters": clusters}, "embed", {"remove_depth": True}
    )
    status_counts = {"kept": 90, "shallow": 5_000, "low TSS": [0, low_tss, 0]}
    return AnnData(obs=cells, uns=uns), pd.DataFrame(status_counts, list("abc"))


def collect_warnings(data, status_counts):
    return [
        *generate_sample_warnings(ATAC, data, status_counts),
        *generate_cluster_warnings(ATAC, data),
    ]


def test_warnings_are_empty_for_normal_data():
    assert collect_warnings(*create_final_anndata()) == []


@pytest.mark.parametrize(
    ("defect", "expected_text", "setting"),
    [
        ({"low_tss": 200}, "b lost 200 of 290 cells", "atac.qc.min_tss_enrichment"),
        (
            {"where": "sample == 'c'", "depth": 900},
            "c may be of low quality",
            "atac.qc.min_fragments",
        ),
        ({"where": "cluster == '2'", "doublet_score": 0.4}, "2 may be doub", "clustering.drop"),
        (
            {"where": "cluster == '2'", "tss_enrichment": 3},
            "2 may be low-quality",
            "clustering.drop",
        ),
        ({"where": "cluster == '3'", "depth": 2e4}, "3 has 4.0 times", "atac.qc.min_fragments"),
        ({"where": "cluster == '1'", "sample": "a"}, "1 (from a)", "integration.batch"),
        (
            {"where": "cluster == '1'", "cluster_confidence": 0.3},
            "1 may be part of a continuum",
            "clustering.n_clusters",
        ),
    ],
)
def test_warning_names_defect_and_existing_setting(defect, expected_text, setting):
    (warning,) = collect_warnings(*create_final_anndata(**defect))
    assert expected_text in warning
    named_settings = SETTING_PATTERN.findall(warning)
    assert setting in named_settings
    for name in named_settings:
        *sections, key = name.split(".")
        assert key in reduce(getitem, sections, SETTINGS)


def test_qc_pass_fraction_excludes_background():
    data, status_counts = create_final_anndata(low_tss=30)
    samples = (
        build_assay_overview(ATAC, data, pd.DataFrame({"feature": []}), status_counts)
        .elements[1]
        .table
    )
    assert samples["Fraction passing QC"].tolist() == [1, 0.75, 1]
    assert samples["Top removal reason"].tolist() == ["", "low TSS", ""]


def test_unconfigured_notice_lists_only_applicable_analyses():
    (line,) = generate_unconfigured_notices(["atac"], ["trajectory"])
    assert ["topics" in line, "trajectory" in line, "covariation" in line] == [True, False, False]


@pytest.mark.parametrize(
    ("is_configured", "has_trajectory", "n_notices"),
    [(True, False, 1), (True, True, 0), (False, False, 0)],
)
def test_summary_lists_skipped_joint_trajectory(tmp_path, is_configured, has_trajectory, n_notices):
    joint, path = create_final_anndata()[0], tmp_path / "multiome.h5mu"
    joint.uns = {
        "weights": pd.DataFrame({"weight": 0.5}, ["rna", "atac"]),
        "overlap": pd.DataFrame({"rna": 90, "atac": 90, "shared": 90}, list("abc")),
    } | ({"trajectory": {"n_cut_off": 0}} if has_trajectory else {})
    write_result(joint, path)
    with h5py.File(path, "a") as file:
        file.create_group("mod")
    inputs = Files({"multiome": [path], "multiome_changes": ["changes.h5ad"] * is_configured})
    settings = {"assays": [], "sections": ["trajectory"], "sample_names": list("abc")}
    skipped = build_summary(ReportInputs(inputs, settings)).skipped
    notices = [line for line in skipped if "joint trajectory was skipped" in line]
    assert len(notices) == n_notices
    assert all("trajectory.root" in line for line in notices)


def test_cell_type_colour_is_consistent_across_columns():
    columns = {"sample": "b", "cluster_name": ["T", "NK"], "transferred_label": ["T", "B"]}
    cells = unify_colour_categories(pd.DataFrame(columns).astype("category"), ["a", "b"])
    sample, named, transferred = (
        np.take(assign_group_colours(column.cat.categories), column.cat.codes)
        for _, column in cells.items()
    )
    assert (named == transferred).tolist() == [True, False]
    assert sample[0] == COLOURS[1]


def test_methods_section_joins_sentences_and_lists_cited_references():
    inner = Section("Tree", methods="Then (Wolf et al. 2019).")
    chapters = [Section("RNA", [Section("Paths", [inner])], methods="First."), Section("Other")]
    opening, paragraph, cited = build_methods_section(
        chapters, {("epiweave", "7"), ("numpy", "9")}
    ).elements
    assert re.search("epiweave 7.*numpy 9", opening.text)
    assert paragraph.text == "RNA. First. Then (Wolf et al. 2019)."
    assert [paper.text.split()[0] for paper in cited.elements] == ["Mölder", "Wolf"]


def test_references_match_citations():
    directory = Path(report.__file__).parent
    modules = {*directory.rglob("*.py"), *directory.parent.glob("assays/*/assay.py")}
    text = " ".join(file.read_text("utf-8") for file in modules if file.stem != "references")
    joined = re.sub(r'"\s+f?"', "", text)
    cited = re.findall(r"[A-Z]\w+ (?:et al\.|and [A-Z]\w+) \d{4}|Smyth \d{4}", joined)
    assert set(cited) == set(REFERENCES)


def compute_min_colour_distance(colours):
    """Return the minimum pairwise CIELAB distance over all colour vision types."""
    srgb = to_rgba_array(colours)[:, :3]
    linear = np.where(srgb > 0.04045, ((srgb + 0.055) / 1.055) ** 2.4, srgb / 12.92)
    to_xyz = np.array([[0.434, 0.376, 0.190], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]])
    min_distances = []
    for vision_matrix in COLOUR_VISION_MATRICES.values():
        xyz = (linear @ np.transpose(vision_matrix)).clip(0, 1) @ to_xyz.T
        x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116).T
        min_distances.append(pdist(np.transpose([116 * y, 500 * (x - y), 200 * (y - z)])).min())
    return min(min_distances)


def test_palette_is_distinguishable_under_colour_blindness():
    assert (
        compute_min_colour_distance(COLOURS[:20])
        > 10
        > compute_min_colour_distance(colormaps["tab10"].colors)
    )


def test_subsample_cells_retains_rare_cluster():
    groups = np.repeat([0, 1, 2], [90_000, 9_990, 10])
    sampled_counts = np.bincount(groups[subsample_cells(groups, 1_000)])
    assert (sampled_counts.sum(), sampled_counts[2]) == (1_000, 10)
    assert sampled_counts[0] > 4 * sampled_counts[1]


def test_running_means_approximate_gaussian_and_ignore_nan():
    step = np.repeat([[0.0, 3, np.nan], [1, np.nan, np.nan]], 500, axis=0)
    means = compute_running_means(step)
    assert np.allclose(means[:, 0], gaussian_filter1d(step[:, 0], 50), atol=0.02)
    assert np.allclose(means[:600, 1], 3)
    assert np.isnan(means[700:, 1:]).all()
