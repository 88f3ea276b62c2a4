"""Rendering and browser behaviour of a report built from synthetic cells."""

import io
import re
from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from matplotlib.colors import to_hex, to_rgb
from matplotlib.image import imread
from playwright.sync_api import expect
from scipy.sparse import csr_matrix

from browser import needs_chromium, open_report
from epiweave.genome.contigs import Contigs
from epiweave.io.bigwig import Track, build_track_path, write_bigwig
from epiweave.io.results.h5ad import write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.report.page import explorer
from epiweave.report.page.cluster_details import ClusterEvidence, MarkerSet
from epiweave.report.page.elements import Plot, Section, Summary, Table, Text, render_report
from epiweave.report.plots import panels as plots
from epiweave.report.plots.palette import COLOURS, GREY
from epiweave.report.plots.tracks import CoverageTracks
from epiweave.report.sections.methylation import build_differential_regions_section

pytestmark = pytest.mark.xdist_group("report")

SAMPLES = ["<script>", "</script><img src=x onerror=alert(1)>"]
# Cluster n is centred on row n of these coordinates, and only peak n is accessible in it.
CLUSTER_CENTRES = np.array([[0, 0], [8, 0], [0, 7]])
ROWS = pd.DataFrame(
    {
        "Name": ["g10", "g9", SAMPLES[0], "a", "b", "c"],
        "Value": [1_200.0, 1e-30, np.nan, -3, 0.5, 200],
    }
)


def create_synthetic_results(directory, n_cells=300):
    clusters, rng = np.arange(n_cells) % 3, np.random.default_rng(0)
    cells = {
        "cluster": pd.Categorical.from_codes(clusters, ["1", "2", "3"]),
        "sample": pd.Categorical.from_codes((clusters == 2) * 1, SAMPLES),
        "cluster_confidence": np.array([0.2, 0.9, 0.9])[clusters],
        "depth": 1_000,
        "age": np.array([np.nan, 3, 30])[clusters],
    }
    peaks = pd.DataFrame({"chrom": "chr1", "start": [20_000, 50_000, 80_000]}, ["p1", "p2", "p3"])
    data = AnnData(
        csr_matrix(np.eye(3)[clusters]),
        pd.DataFrame(cells).rename(str),
        peaks.assign(end=peaks["start"] + 500),
        obsm={"X_umap": CLUSTER_CENTRES[clusters] + rng.uniform(-0.3, 0.3, (n_cells, 2))},
    )
    data.obsm["X_tsne"] = -data.obsm["X_umap"]
    write_result(data, directory / "cells.h5ad")
    for number, start in enumerate(peaks["start"], 1):
        track = Track(*np.array([[0], [start], [start + 500]]), np.array([7.0]))
        write_bigwig(
            track, Contigs.from_lengths({"chr1": 99_000}), build_track_path(directory, number)
        )
    genes = ["GATA1", "<b>PAX5", None]
    table = pd.DataFrame({"cluster": list("123"), "feature": peaks.index, "nearest_gene": genes})
    markers = MarkerSet("Peaks", table.assign(effect=2), directory / "cells.h5ad", "logs")
    motifs = pd.DataFrame([{"cluster": "2", "motif": "M", "factor": "EBF1", "fold_enrichment": 4}])
    return data, ClusterEvidence(
        "ATAC", data.obs, [markers], motifs, CoverageTracks.from_directory(directory, data, None)
    )


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    directory = tmp_path_factory.mktemp("page")
    data, evidence = create_synthetic_results(directory)
    plots.apply_plot_style()
    figure, (axes,) = plots.create_panels(1, 2, 2)
    plots.scatter_cells(axes, data.obsm["X_umap"], data.obs["sample"], "Samples")
    elements = [
        explorer.build_explorer_section(data, [evidence]),
        Plot(figure, SAMPLES[1]),
        Table(ROWS),
    ]
    summary = Summary([Section("ATAC", [Text(SAMPLES[0])])], [f"{SAMPLES[1]}: set atac.qc.keep."])
    (directory / "report.html").write_text(
        render_report(summary, [Section(SAMPLES[0], elements)]), "utf-8"
    )
    with open_report(directory / "report.html") as page:
        yield page


def read_corner_colours(page):
    """Return the modal colour of the lower-left, lower-right and upper-left quadrants."""
    data_url = page.locator("canvas").evaluate("canvas => canvas.toDataURL()")
    pixels = imread(io.BytesIO(b64decode(data_url.split(",")[1])))[::4, ::4, :3]
    (top_left, _), (left, right) = (
        np.array_split(block, 2, 1) for block in np.array_split(pixels, 2)
    )
    point_pixels = (
        pd.DataFrame(quadrant[quadrant.min(axis=2) < 1]) for quadrant in (left, right, top_left)
    )
    return [
        to_hex(block.value_counts().idxmax()).upper() if len(block) else None
        for block in point_pixels
    ]


def select_colouring(page, label):
    page.get_by_label("Colour by").select_option(label=label)
    expect(page.locator(".explorer")).to_have_attribute("aria-busy", "false")


def download_figure(page, figure, file_format):
    with page.expect_download() as download:
        page.locator(figure).get_by_role("button", name=file_format).first.click()
    return download.value.path()


@needs_chromium
def test_report_escapes_markup_in_names(page):
    select_colouring(page, "Sample")
    expect(page.locator(".legend button")).to_have_text(SAMPLES)
    expect(page.locator("h2")).to_have_text(SAMPLES[0])
    expect(page.locator("aside li")).to_contain_text(SAMPLES[1])
    expect(page.locator("aside code")).to_have_text("atac.qc.keep")
    assert (page.locator("script").count(), page.locator("img").count()) == (2, 1)


@needs_chromium
@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("Cluster", COLOURS[:3]),
        ("Sample", [COLOURS[0], COLOURS[0], COLOURS[1]]),
        ("Confidence", ["#440154", "#FDE725", "#FDE725"]),  # the ends of viridis
        ("age", [GREY.upper(), *COLOURS[:2]]),
    ],
)
def test_explorer_applies_selected_colouring(page, label, expected):
    select_colouring(page, label)
    assert read_corner_colours(page) == expected


@needs_chromium
def test_explorer_click_selects_cluster_and_colours_by_marker(page):
    select_colouring(page, "Cluster")
    name = page.locator(".names text", has_text="2")
    name.scroll_into_view_if_needed()
    box = name.bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    expect(page.locator(".chips")).to_have_text(["<b>PAX5", "EBF1 ×4.0"])  # noqa: RUF001
    expect(page.locator(".evidence svg")).to_contain_text("chr1:45,001-55,500  (0 to 7)")
    heights = page.locator(".evidence path").evaluate_all("all => all.map(p => p.getBBox().height)")
    assert np.flatnonzero(heights).tolist() == [1]
    assert [colour in COLOURS for colour in read_corner_colours(page)] == [False, True, False]

    page.get_by_role("button", name="<b>PAX5").click()
    expect(page.locator(".legend")).to_contain_text("<b>PAX5 (p2)")
    assert [colour == GREY.upper() for colour in read_corner_colours(page)] == [True, False, True]
    page.get_by_label("Next cluster").click()
    expect(page.locator(".evidence")).to_contain_text(re.compile("p3.*No motif is enriched"))


@needs_chromium
def test_explorer_zooms_and_switches_layout(page):
    select_colouring(page, "Cluster")
    page.get_by_label("Zoom in").click()
    assert read_corner_colours(page) == [None] * 3
    page.get_by_role("button", name="Reset").click()
    assert read_corner_colours(page) == COLOURS[:3]
    for layout, expected in {"t-SNE": [None, COLOURS[2], COLOURS[1]], "UMAP": COLOURS[:3]}.items():
        page.get_by_label("Layout").select_option(label=layout)
        expect(page.locator(".explorer")).to_have_attribute("aria-busy", "false")
        assert read_corner_colours(page) == expected


@needs_chromium
def test_table_sorts_and_filters_rows(page):
    names = page.locator("tbody tr:visible td:first-child")
    page.get_by_role("button", name="Value").click()
    expect(names).to_have_text(["a", "g9", "b", "c", "g10", SAMPLES[0]])
    page.get_by_role("button", name="Value").click()
    expect(names).to_have_text(["g10", "c", "b", "g9", "a", SAMPLES[0]])
    page.get_by_role("button", name="Name").click()
    page.get_by_role("searchbox").fill("G")
    expect(names).to_have_text(["g9", "g10"])
    page.get_by_role("searchbox").fill("")
    expect(names).to_have_count(len(ROWS))


@needs_chromium
@pytest.mark.parametrize("figure", [".plot", ".view"])
def test_figure_export_preserves_text_and_colours(page, figure):
    select_colouring(page, "Sample")
    assert (
        SAMPLES[0] in ElementTree.parse(download_figure(page, figure, "SVG")).getroot().itertext()
    )
    with download_figure(page, figure, "PNG").open("rb") as file:
        pixels = imread(file)[..., :3]
    assert pixels.shape[1] >= 2_000
    has_colour = [
        np.isclose(pixels[::3, ::3], to_rgb(colour)).all(axis=2).any() for colour in COLOURS[:3]
    ]
    assert has_colour == [True, True, False]


def test_explorer_respects_byte_budget(tmp_path, monkeypatch):
    data, evidence = create_synthetic_results(tmp_path, 30_000)
    noise = np.random.default_rng(0).random((data.n_obs, 40))
    data.obs = data.obs.join(pd.DataFrame(noise, data.obs_names).add_prefix("score "))
    monkeypatch.setattr(explorer, "EXPLORER_BYTE_BUDGET", 400_000)
    (element,) = explorer.build_explorer_section(data, [evidence]).elements
    assert 100_000 < len(str(element.content)) < 400_000
    assert "of the 30,000 cells are plotted" in element.caption
    assert {"score 39", "p3: log scale"} <= {
        colouring["name"] for colouring in element.content["colourings"]
    }


def test_scatter_cells_fills_figure_and_anchors_label_on_cell():
    plots.apply_plot_style()
    figure, (axes,) = plots.create_panels(1, 2, 4)
    plots.scatter_cells(
        axes, 10 * CLUSTER_CENTRES, pd.Series(list("abb")), "Names", label_groups=True
    )
    figure.get_layout_engine().execute(figure)
    assert axes.get_position().width > 0.9
    assert axes.texts[1].get_position() in [(80, 0), (0, 70)]


def test_differential_regions_plot_has_plain_tick_labels():
    t = np.random.default_rng(0).normal(size=5_000)
    columns = dict.fromkeys(
        ["level_a", "level_b", "adjusted_p", "nearest_gene", "gene_distance"], 0
    )
    regions = pd.DataFrame({"t": t, "significant": t > 2, **columns}).rename(str)
    settings = {
        "name": "treated",
        "contrast": {"column": "condition", "a": "drug", "b": "control"},
        "differential_regions": {"max_adjusted_p": 0.05},
    }
    cells = pd.DataFrame({"in_a": [True, False]}).rename(str)
    candidates = AnnData(
        obs=cells, var=regions, uns=add_provenance_step({}, "differential_regions", settings)
    )
    plots.apply_plot_style()
    _, plot, _ = build_differential_regions_section(candidates, "treated.tsv").elements
    assert {"1", "10", "100"} <= {
        label.get_text() for label in plot.figure.axes[1].get_yticklabels()
    }


def test_assign_gene_rows_prioritises_genes_within_locus(tmp_path):
    data, _ = create_synthetic_results(tmp_path)
    spans = {"chrom": "chr1", "start": [0, 10, 45_000], "end": [90_000, 90_000, 50_000]}
    genes = pd.DataFrame(spans | {"strand": "+"}, ["LONG1", "LONG2", "TARGET"])
    glyphs = CoverageTracks.from_directory(tmp_path, data, genes).assign_gene_rows(
        "chr1", 40_000, 55_000
    )
    assert [gene.label for gene in glyphs] == ["TARGET →", "LONG1 →"]


def test_render_report_lowers_dpi_above_size_limit(monkeypatch):
    figure, (axes,) = plots.create_panels(1, 2, 3)
    noise = np.random.default_rng(0).random((2_000, 3))
    plots.scatter_cells(axes, noise[:, :2], pd.Series(noise[:, 2]), "Noise")
    chapters = [Section("Noise", [Plot(figure, "")])]
    max_bytes = 0.8 * len(render_report(Summary(), chapters))
    monkeypatch.setattr("epiweave.report.page.elements.MAX_PAGE_BYTES", max_bytes)
    assert len(render_report(Summary(), chapters)) <= max_bytes
