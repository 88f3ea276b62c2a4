import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.assays.registry import ASSAYS
from epiweave.errors import InputError
from epiweave.runtime.project import Project
from epiweave.trajectory.endpoints import (
    find_assays_with_root,
    select_cells,
    select_trajectory_cells,
)
from epiweave.trajectory.trends import extract_top_feature_values, find_dynamic_features
from projects import write_project

CELLS = pd.DataFrame(
    {"barcode": ["AA-1", "CC-1", "AA-1"], "type": ["HSC", "HSC", "MEP"], "cluster": list("122")},
    ["a:AA-1", "a:CC-1", "b:AA-1"],
)
ASSAY_NAMES = {"accessibility": "atac", "counts": "rna", "levels": "methylation"}
THRESHOLDS = {"max_adjusted_p": 0.05, "min_effect": 0.25}


@pytest.mark.parametrize(
    ("selector", "rows"),
    [
        ({"column": "Type", "value": "hsc"}, [0, 1]),
        ({"column": "cluster", "value": 2}, [1, 2]),
        ({"cell": "b:AA-1"}, [2]),
        ({"cell": "CC"}, [1]),
    ],
)
def test_select_cells_accepts_label_cluster_or_cell(selector, rows):
    assert np.flatnonzero(select_cells(CELLS, selector, "root")).tolist() == rows


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        ({"column": "type", "value": "CLP"}, "has type 'CLP'. Use one of 'HSC', 'MEP'"),
        ({"column": "typ", "value": "HSC"}, "no column 'typ'. Change it to 'type'"),
        ({"cell": "GG-1"}, "matches none of the retained cells"),
        ({"cell": "AA-1"}, "matches 2 of the retained cells.* 'a:AA-1', 'b:AA-1'"),
    ],
)
def test_find_assays_with_root_rejects_unmatched_root(selector, message):
    with pytest.raises(InputError, match=message):
        find_assays_with_root({"rna": CELLS, "atac": CELLS}, selector)


def test_find_assays_with_root_skips_other_assays():
    root = {"column": "type", "value": "MEP"}
    assert find_assays_with_root({"rna": CELLS[:2], "atac": CELLS}, root) == ["atac"]


def test_select_trajectory_cells_intersects_conditions():
    assert select_trajectory_cells(CELLS, {"cluster": [2], "type": ["HSC"]}).tolist() == [
        False,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({}, r"trajectory\.root: expected one group or one cell"),
        ({"root": {"column": "day"}}, "one group or one cell"),
        ({"root": {"column": "dya", "value": 0}}, r"root\.column: the cells have no column 'dya'"),
        ({"root": {"column": "cluster", "value": 1}}, "cluster numbers differ between assays"),
        ({"root": {"cell": "A"}, "assays": ["methylation"]}, "no sample has the assay"),
        ({"root": {"cell": "A"}, "terminal_states": {"x": {}}}, r"terminal_states\.x: expected"),
    ],
)
def test_project_load_rejects_invalid_trajectory_settings(tmp_path, section, message):
    (tmp_path / "matrix.mtx").write_text("%%MatrixMarket matrix coordinate integer general\n")
    rows = [{"sample": "s", "assay": a, "path": tmp_path, "day": 0} for a in ("rna", "atac")]
    write_project(tmp_path, rows)
    with pytest.raises(InputError, match=message):
        Project.load({"samples": str(tmp_path / "config/samples.tsv"), "trajectory": section})


def simulate_bifurcation(kind, has_changes):
    """Simulate features 0 to 3 rising, falling, peaking and dipping on path `a`.

    Sequencing depth increases with pseudotime.
    """
    rng, n_cells = np.random.default_rng(0), 900
    pseudotime = rng.random(n_cells)
    branches = np.where(pseudotime < 0.2, "trunk", rng.choice(["a", "b"], n_cells))
    rates, progress = np.full((n_cells, 300), 0.3), pseudotime * (branches == "a") * has_changes
    transient = np.sin(np.pi * progress) ** 2
    rates[:, :4] = 0.1 + 0.7 * np.column_stack([progress, 1 - progress, transient, 1 - transient])
    depths = rng.lognormal(pseudotime, 0.3)[:, None]
    matrix = csr_matrix(rng.poisson(rates * depths))
    if kind == "levels":
        observed = np.nonzero(rng.random(rates.shape) < 0.2 + 0.5 * pseudotime[:, None])
        matrix = csr_matrix((rng.binomial(2, rates[observed]) / 2, observed), rates.shape)
    paths = pd.DataFrame({"a": [True, True, False], "b": [True, False, True]}, ["trunk", "a", "b"])
    uns = {"values": "levels" if kind == "levels" else "counts"}
    cells = pd.DataFrame({"pseudotime": pseudotime, "branch": branches}).rename(str)
    return AnnData(matrix, cells, uns=uns | {"trajectory": {"paths": paths}})


@pytest.mark.parametrize(
    ("kind", "patterns"),
    [
        ("accessibility", ["opens", "closes", "opens briefly", "closes briefly"]),
        ("counts", ["rises", "falls", "peaks", "dips"]),
        ("levels", ["rises", "falls", "peaks", "dips"]),
    ],
)
def test_dynamic_features_match_simulated_patterns(kind, patterns):
    data = simulate_bifurcation(kind, has_changes=True)
    changes = find_dynamic_features(data, ASSAYS[ASSAY_NAMES[kind]], THRESHOLDS)
    top_changes = changes[changes["path"] == "a"].head(4).sort_values("feature")
    assert dict(zip(top_changes["feature"], top_changes["pattern"], strict=True)) == dict(
        zip("0123", patterns, strict=True)
    )
    assert len(changes) <= 6
    n_missing = np.isnan(extract_top_feature_values(data, changes)[:, "0"].X).sum()
    assert n_missing == (data.n_obs - data.X[:, 0].nnz) * (kind == "levels")


@pytest.mark.parametrize("kind", ["accessibility", "counts", "levels"])
def test_dynamic_features_ignore_depth_trend(kind):
    data = simulate_bifurcation(kind, has_changes=False)
    changes = find_dynamic_features(data, ASSAYS[ASSAY_NAMES[kind]], THRESHOLDS)
    assert changes.empty
    assert extract_top_feature_values(data, changes).n_vars == 0
