import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.assays.rna.controls import add_control_fractions, match_control_sets
from epiweave.assays.rna.selection import filter_genes, select_variable_counts
from epiweave.assays.rna.thresholds import call_rna_cells
from epiweave.assays.values import compute_log_values
from epiweave.errors import InputError
from epiweave.qc import doublets
from epiweave.qc.cell_calling import initialise_status, is_kept
from epiweave.qc.features.sample_matrices import compute_cell_totals
from epiweave.runtime.settings.validation import complete_settings
from epiweave.simulation.rna import simulate_expression


def build_rna_settings(**rna):
    return complete_settings({"samples": "sheet", "rna": rna})["rna"]


def run_cell_calling(data, **rna):
    rna_settings = build_rna_settings(**rna)
    data = AnnData(data.X, compute_cell_totals(data), data.var, {"values": "counts"})
    cells = initialise_status(
        add_control_fractions(data, rna_settings["controls"]), "n_features", None
    )
    return call_rna_cells(
        cells, data.X, list(rna_settings["controls"]), rna_settings["qc"], "sample"
    )[0]


def build_anndata(rows, genes, values="counts"):
    return AnnData(csr_matrix(rows), var=pd.DataFrame(index=genes), uns={"values": values})


def test_cell_calling_rejects_list_of_empty_barcodes(tmp_path):
    (tmp_path / "list").write_text("b\n")
    barcodes = pd.DataFrame({"n_counts": [9, 0], "n_features": [3, 0]}, ["a", "b"])
    cells = initialise_status(barcodes, "n_features", tmp_path / "list")
    with pytest.raises(InputError, match=r"no barcode is a cell.*1 barcodes: empty"):
        call_rna_cells(cells, None, [], build_rna_settings()["qc"], "sample")


def test_control_sets_match_gene_patterns():
    genes = [
        "MT-CO1",
        "mt-Nd1",
        "hg19_MT-ND2",
        "MTOR",
        "Rpl3",
        "RPS6KA1",
        "RPS6",
        "ERCC1",
        "ERCC-2",
    ]
    controls = build_rna_settings(controls={"ercc": "ercc-.*", "custom": ["Mtor"], "none": "X"})[
        "controls"
    ]
    sets = match_control_sets(pd.DataFrame(index=genes), controls)
    assert {name: list(sets.index[sets[name]]) for name in sets} == {
        "mito": genes[:3],
        "ribo": ["Rpl3", "RPS6"],
        "ercc": ["ERCC-2"],
        "custom": ["MTOR"],
    }


def test_control_fractions_invert_log_values():
    data = build_anndata(np.log1p([[1, 3], [0, 2]]), ["MT-1", "A"], "log")
    fractions = add_control_fractions(data, build_rna_settings()["controls"])["mito_fraction"]
    np.testing.assert_allclose(fractions, [0.25, 0])
    assert (compute_log_values(data) != data.X).nnz == 0


@pytest.mark.parametrize("n_empty", [0, 20_000])
def test_cell_calling_separates_cells_from_background(n_empty):
    cells = run_cell_calling(simulate_expression([1, 1], 400, 500, 0, n_empty=n_empty))
    assert (is_kept(cells) != (cells["planted"] != "empty")).sum() <= 2


def test_max_fractions_applies_to_custom_control_set():
    data = build_anndata([[1, 9], [5, 5], [0, 10]], ["ERCC-1", "A"])
    rna_settings = {"controls": {"ercc": "ERCC-.*"}, "qc": {"max_fractions": {"ercc": 0.2}}}
    assert list(run_cell_calling(data, **rna_settings)["status"]) == [
        "kept",
        "high ercc fraction",
        "kept",
    ]
    rna_settings["qc"]["filter_cells"] = False
    assert is_kept(run_cell_calling(data, **rna_settings)).all()
    with pytest.raises(InputError, match="no control set 'ercc'"):
        run_cell_calling(data, qc=rna_settings["qc"])


def test_outlier_filter_keeps_all_cells_when_mad_is_zero():
    data = build_anndata([[0, 100]] * 9 + [[1, 98]], ["MT-1", "A"])
    assert is_kept(run_cell_calling(data, qc={"outlier_mads": 3})).all()


@pytest.mark.parametrize(
    ("min_cells", "drop_controls", "expected_genes"),
    [(1, False, ["MT-1", "A", "B"]), (0.6, False, ["MT-1", "A"]), (2, True, ["A", "B"])],
)
def test_filter_genes_applies_min_cells_and_drop_controls(min_cells, drop_controls, expected_genes):
    data = build_anndata(
        [[1, 1, 1, 0], [1, 1, 1, 0], [1, 1, 0, 0], [1, 0, 0, 0]], ["MT-1", "A", "B", "C"]
    )
    kept, removed = filter_genes(data, build_rna_settings()["controls"], min_cells, drop_controls)
    assert list(kept.var_names) == expected_genes
    assert list(kept.uns.get("dropped_controls", [])) == ["MT-1"] * drop_controls
    assert kept.n_obs == 4 - drop_controls
    assert sum(removed.values()) == sum(data.shape) - sum(kept.shape)


@pytest.mark.parametrize("max_cells", [12_000, 700])
def test_doublet_scores_detect_heterotypic_doublets_with_and_without_splitting(
    monkeypatch, max_cells
):
    monkeypatch.setattr(doublets, "MAX_CELLS", max_cells)
    data = simulate_expression([1, 1, 1], 1_200, 600, 0, doublet_rate=0.08)
    scores = doublets.compute_doublet_scores(
        select_variable_counts(data.X), np.random.default_rng(0)
    )
    is_heterotypic, is_singlet = (
        data.obs["type"] != data.obs["partner"],
        data.obs["planted"] != "doublet",
    )
    assert (scores[is_heterotypic][:, None] > scores[is_singlet]).mean() > 0.95
    assert (scores[is_singlet] > 0.5).mean() < 0.02
