"""Undefined and unmeasured values in tables and plots, and the comparison of feature spaces."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.sparse import csr_matrix
from sklearn.metrics import silhouette_score

from epiweave.differential.comparison import compare_groups
from epiweave.numerics.sparse import drop_nan_entries, store_gaps_as_nan
from epiweave.report.page.elements import Table
from epiweave.report.plots import panels as plots
from epiweave.report.plots.box_plots import draw_box_plot
from epiweave.report.sections.spaces import build_spaces_section, generate_space_warnings

POINTS = np.random.default_rng(0).normal(size=(8, 2)) + np.repeat([[0], [5]], 4, axis=0)


def create_space(clusters, marker_count=1):
    cells = pd.DataFrame({"cluster": pd.Categorical(list(clusters))}).rename(str)
    uns = {"marker_effects": pd.DataFrame({"1": np.ones(marker_count)})}
    return AnnData(obs=cells, obsm={"X_umap": POINTS, "X_embedding": POINTS}, uns=uns)


def test_spaces_table_has_na_and_scores_on_labels():
    spaces = {"one": create_space("1" * 8), "same": create_space("1" * 8)}
    spaces["two"] = create_space("11112222")
    labels = pd.Series([*"aaaabbb", None]).rename(str)
    table = build_spaces_section(spaces, labels).elements[1].table.set_index("Space")
    assert table["Silhouette"].isna().tolist() == [True, True, False]
    np.testing.assert_equal(table["ARI with same"].to_numpy(), [np.nan, np.nan, 0])
    assert table["ARI on labels"].tolist() == [0, 0, 1]
    assert table["Silhouette on labels"]["one"] == pytest.approx(
        silhouette_score(POINTS[:7], labels[:7])
    )


def test_space_warnings_report_missing_markers_and_low_ari():
    one_cluster, two_clusters = create_space("1" * 8, marker_count=0), create_space("11112222")
    assert not list(generate_space_warnings("atac", {"main": two_clusters, "other": two_clusters}))
    assert not list(generate_space_warnings("atac", {"main": one_cluster}, has_final_markers=True))
    (warning,) = generate_space_warnings("atac", {"main": one_cluster})
    assert "1 cluster and no markers" in warning
    (warning,) = generate_space_warnings("atac", {"main": two_clusters, "other": one_cluster})
    assert "differs from other (1 cluster, ARI 0.00)" in warning


def test_table_formats_missing_numbers_as_na():
    table = Table(pd.DataFrame({"gene": ["A", None], "effect": [0.0, np.nan]}))
    assert table.rows == [["A", "0"], ["", "NA"]]


def test_plots_do_not_draw_nan_as_zero():
    _, (box_axes, heat_axes) = plots.create_panels(2, 2, 2)
    draw_box_plot(box_axes, {"partial": [5, np.nan, np.nan], "none": [np.nan]}, "")
    assert box_axes.patches[0].get_y() == 5
    assert [text.get_text() for text in box_axes.texts] == ["NA"]
    plots.draw_heatmap(heat_axes, pd.DataFrame({"a": [0, np.nan]}), "", "RdBu_r", (-1, 1))
    zero, missing = heat_axes.images[0].to_rgba(heat_axes.images[0].get_array())[:, 0]
    assert missing[3] == 1
    assert (zero - missing)[:3].min() > 0.3


def test_compare_groups_returns_nan_effect_for_uncovered_region():
    levels = np.tile([[0.1], [0.2], [0.0], [0.8], [0.9], [1]], 2)
    rows, columns = np.nonzero(np.arange(6)[:, None] < [6, 3])
    data = AnnData(csr_matrix((levels[rows, columns], (rows, columns))), uns={"values": "levels"})
    effect = compare_groups(data, np.repeat([0, 1], 3), "observed_t").effect
    assert np.isnan(effect).tolist() == [[False, True], [False, True]]

    with_nan = store_gaps_as_nan(data.X, np.array([1]))
    np.testing.assert_equal(with_nan.toarray()[:, 1], [0.1, 0.2, 0, np.nan, np.nan, np.nan])
    for attribute in ("data", "indices", "indptr"):
        np.testing.assert_equal(
            getattr(drop_nan_entries(with_nan), attribute), getattr(data.X, attribute)
        )
