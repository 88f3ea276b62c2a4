import anndata
import numpy as np
import pandas as pd
import pytest

from epiweave.assays.rna.matrices import import_expression
from epiweave.covariation.downsampling import compute_feature_values
from epiweave.covariation.graph import build_correlation_links, build_programme_graph
from epiweave.covariation.permutation import compute_shuffled_correlations
from epiweave.covariation.programme import find_programme
from epiweave.covariation.residual_correlation import find_residual_pairs
from epiweave.covariation.tables import build_gene_table, build_module_table
from epiweave.errors import InputError
from epiweave.numerics.parallel import THREADS
from epiweave.runtime.checks.covariation import check_covariation
from epiweave.runtime.settings.validation import complete_settings
from epiweave.simulation.rna import simulate_expression, write_10x_h5
from projects import SHARED_DATA, needs_shared_data, run_workflow, write_project

ANCHORS = ["Cycle1", "cycle31", "Cycle61", "Cycle91"]
CYCLE = [f"Cycle{number}" for number in range(1, 121)]


def build_settings(**overrides):
    return complete_settings({"samples": "sheet", "covariation": {"anchors": ANCHORS, **overrides}})


def select_programme(data, listed_genes=None, **overrides):
    return find_programme(
        data, listed_genes, build_settings(**overrides)["covariation"], np.random.default_rng(0)
    )[0]


def run_shuffle(data, listed_genes=None):
    rng = np.random.default_rng(0)
    return compute_shuffled_correlations(
        data,
        build_programme_graph(select_programme(data, listed_genes), 100, rng),
        build_settings()["covariation"],
        rng,
    )


@pytest.fixture(scope="module")
def simulated():
    return simulate_expression([1], 1_500, 800, 0, cycle=1.0, module=0.7)


def test_find_programme_recovers_cycle_genes(simulated):
    genes = select_programme(simulated).var_names
    assert genes.str.startswith("Cycle").sum() >= 115
    assert len(genes) <= 123


def test_auto_min_correlation_limits_false_positives_with_few_cells(simulated):
    subset = simulated[:250].copy()
    assert (~select_programme(subset).var_names.isin(CYCLE)).sum() <= 5
    assert (~select_programme(subset, min_correlation=0.1).var_names.isin(CYCLE)).sum() > 50


@needs_shared_data
def test_programme_graph_matches_sorted_phase_better_than_random_genes():
    directory, rng = SHARED_DATA / "rna/leng15_cellcycle", np.random.default_rng(0)
    phase = pd.read_csv(directory / "cells.tsv", sep="\t")["phase"].to_numpy(str)
    data = import_expression(directory / "matrix.mtx.gz", "mtx", "counts")[
        phase != "unsorted"
    ].copy()
    phase, expressed = phase[phase != "unsorted"], np.flatnonzero(data.X.getnnz(axis=0) > 120)

    def compute_agreement(links):
        return (phase[links[:, :20]] == phase[:, None])[links[:, :20] >= 0].mean()

    listed_genes = (directory / "regev_lab_cell_cycle_genes.txt").read_text().split()
    graph = build_programme_graph(select_programme(data, listed_genes, anchors=[]), 100, rng)
    for _ in range(20):
        values = compute_feature_values(
            data.X[:, rng.choice(expressed, graph.n_vars, replace=False)], rng
        )
        assert compute_agreement(graph.obsm["links"]) > compute_agreement(
            build_correlation_links(values.toarray(), 100)
        )


def test_find_programme_applies_anti_anchors_and_size_thresholds(simulated):
    anchor_only, with_anti_anchor = (
        select_programme(simulated, anchors=["Cycle1"], anti_anchors=anti_anchors).var_names
        for anti_anchors in ([], ["Cycle14"])
    )
    near_anchor, near_anti_anchor = (
        {f"Cycle{n}" for n in range(start, start + 5)} for start in (110, 14)
    )
    assert near_anti_anchor & set(anchor_only)
    assert near_anchor <= set(with_anti_anchor)
    assert not near_anti_anchor & set(with_anti_anchor)
    assert (select_programme(simulated, max_size_correlation=0).var["size_correlation"] <= 0).all()
    assert "Gene1" in select_programme(simulated, add_size_correlation=-1).var_names


def test_find_programme_keeps_and_drops_modules(simulated):
    kept = select_programme(simulated, keep_modules=[1, 2, 3], drop_modules=2).var.query(
        "is_feature"
    )
    assert set(kept["module"]) == {1, 3}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"anchors": "Cycel1"}, "'Cycle1'"),
        ({"drop_modules": 99}, "no module '99'"),
        ({"min_correlation": 0.9}, "4 genes"),
        ({"listed_genes": ["MKI67"]}, "0 genes"),
    ],
)
def test_find_programme_rejects_invalid_settings(simulated, overrides, message):
    with pytest.raises(InputError, match=message):
        select_programme(simulated, **overrides)


def test_check_covariation_rejects_invalid_settings():
    with pytest.raises(InputError, match="exactly one of anchors and genes"):
        check_covariation(build_settings(anchors=[]), ["rna"])
    with pytest.raises(InputError, match="raw counts"):
        check_covariation(build_settings(), ["atac"])


@pytest.mark.parametrize(
    ("depth", "cycle", "listed_genes"), [(4_000, 1.0, None), (4_000, 0.5, None), (600, 1.0, CYCLE)]
)
def test_cycle_only_data_has_no_residual_modules(depth, cycle, listed_genes):
    data = simulate_expression([1], 1_500, 800, 1, median_depth=depth, cycle=cycle)
    result = run_shuffle(data, listed_genes)
    pairs = find_residual_pairs(result)
    assert len(pairs) <= 1
    assert build_module_table(result, build_gene_table(result, pairs)).empty


def test_residual_pairs_recover_module_and_exclude_cycle(simulated):
    result = run_shuffle(simulated)
    pairs = find_residual_pairs(result)
    genes = build_gene_table(result, pairs)
    assert list(genes["module"]) == list(genes.index.str.startswith("Module"))
    assert genes.index[np.unique(pairs[["gene_a", "gene_b"]])].str.startswith("Module").all()


def test_shuffling_is_thread_count_invariant(simulated):
    single_threaded, token = run_shuffle(simulated), THREADS.set(3)
    multi_threaded = run_shuffle(simulated)
    THREADS.reset(token)
    np.testing.assert_array_equal(single_threaded.shuffled, multi_threaded.shuffled)


def test_workflow_recovers_module_and_excludes_cycle(tmp_path, simulated):
    for name, rows in (("a", slice(700)), ("b", slice(700, None))):
        write_10x_h5(simulated[rows].copy(), tmp_path / f"{name}.h5")
    (tmp_path / "genes.txt").write_text("\n".join(f"CYCLE{n}" for n in range(1, 130)))
    write_project(
        tmp_path,
        [{"sample": name, "assay": "rna", "path": f"{name}.h5"} for name in "ab"],
        rna={"normalisation": {"method": "pooled"}},
        covariation={"genes": "genes.txt", "n_resamples": 20},
        clustering={"method": "leiden"},
        embedding={"mds": True},
        report={"genes": ["module1", "<absent>"]},
    )
    run_workflow(tmp_path)

    directory = tmp_path / "results/rna/covariation"
    modules, pairs, cells = (
        pd.read_csv(directory / name, sep="\t")
        for name in ("modules.tsv", "pairs.tsv", "cells.tsv.gz")
    )
    assert [set(genes.split()) for genes in modules["genes"]] == [
        {f"Module{n}" for n in range(1, 31)}
    ]
    assert not (pairs["gene_a"] + pairs["gene_b"]).str.contains("Cycle").any()
    phase = np.exp(1j * simulated.obs["phase"][cells["barcode"]].to_numpy())
    assert pd.Series(phase).groupby(cells["metacell"]).mean().abs().min() > 0.85
    positions = cells["x"] - cells["x"].mean() + 1j * (cells["y"] - cells["y"].mean())
    assert (
        max(
            abs(np.mean(positions / abs(positions) * direction))
            for direction in (phase, phase.conj())
        )
        > 0.85
    )

    data = anndata.read_h5ad(tmp_path / "results/rna.h5ad")
    counts = simulated[list(data.obs["barcode"])].X.toarray()
    np.testing.assert_array_equal(data.layers["counts"].toarray(), counts)
    expected = np.log1p(counts / data.obs[["size_factor"]].to_numpy())
    np.testing.assert_allclose(data.X.toarray(), expected, rtol=1e-5)
    report = (tmp_path / "results/report.html").read_text(encoding="utf-8")
    assert all(
        text in report
        for text in ("&lt;absent&gt;", "Requested genes", "Residual gene correlation</h")
    )
