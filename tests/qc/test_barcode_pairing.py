from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.sparse import csr_matrix
from sklearn.metrics import adjusted_rand_score

from epiweave.assays.registry import ASSAYS
from epiweave.clustering.paired_cells import Modality, cluster_paired_cells
from epiweave.embedding.joint import compute_component_weights
from epiweave.embedding.profiles import Profiles
from epiweave.errors import InputError
from epiweave.io.results.h5ad import write_result
from epiweave.io.results.h5mu import read_modality, write_multiome
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.qc.barcode_pairing import pair_cells
from epiweave.qc.barcode_translation import add_paired_barcodes, translate_barcodes
from epiweave.runtime.pairing import find_paired_assays, get_translation_paths
from epiweave.runtime.sample_sheet import Sample
from epiweave.runtime.settings.validation import complete_settings

NUMBERS = range(40)


def build_cells(barcodes):
    table = pd.DataFrame({"sample": pd.Categorical(["s"] * len(barcodes)), "barcode": barcodes})
    return table.set_axis([f"s:{barcode}" for barcode in barcodes])


def build_sample(name, assay, translation=None):
    return Sample(name, assay, None, "", None, {}, {}, translation)


def test_rows_with_same_sample_name_are_paired():
    assert find_paired_assays([build_sample("a", "atac"), build_sample("b", "rna")]) == []
    sheet = [
        build_sample("a", "methylation"),
        build_sample("a", "rna", "table"),
        build_sample("b", "atac"),
    ]
    assert find_paired_assays(sheet) == ["rna", "methylation"]
    assert get_translation_paths(sheet, "methylation") == {"a": "table"}
    assert get_translation_paths(sheet, "rna") == {}


def test_pair_cells_ignores_order_and_suffix():
    rna, atac = (
        build_cells([f"C{n}A-1" for n in NUMBERS]),
        build_cells([f"C{n}A" for n in range(50, 4, -1)]),
    )
    pairs = pair_cells({"rna": rna, "atac": atac}, ["s"])
    assert list(pairs["atac"]) == [f"s:C{n}A" for n in range(39, 4, -1)]
    assert list(pairs.index) == list(pairs["rna"]) == list(pairs["atac"] + "-1")


def test_pair_cells_rejects_disjoint_barcodes():
    rna, atac = (build_cells([f"{letter}{n}" for n in NUMBERS]) for letter in "RA")
    with pytest.raises(InputError, match=r"(?s)R0.*A0.*share no barcode.*barcode_translation"):
        pair_cells({"rna": rna, "atac": atac}, ["s"])


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"A{n}\tR{n}\n" for n in NUMBERS),
        "\ufeffrna,atac\r\n" + "".join(f'"R{n}","A{n}"\r\n' for n in NUMBERS),
        "Barcodes of one run\n\n" + "".join(f"A{n}-1 R{n}-1\n" for n in NUMBERS),
    ],
    ids=["plain", "spreadsheet", "titled"],
)
def test_barcode_translation_pairs_different_barcodes(tmp_path, text):
    (table := tmp_path / "table.txt").write_text(text, encoding="utf-8")
    rna, atac = (build_cells([f"{letter}{n}-1" for n in range(45)]) for letter in "RA")
    atac = add_paired_barcodes(atac, {"s": table})
    pairs = pair_cells({"rna": rna, "atac": atac}, ["s"])
    assert list(atac["barcode"][pairs["atac"]]) == [f"A{n}-1" for n in NUMBERS]
    assert list(pairs["barcode"]) == [f"R{n}-1" for n in NUMBERS]


@pytest.mark.parametrize(
    ("text", "message"),
    [("A1\tR1\nA2\tR1\n", "conflicting rows"), ("A1\nA2\n", "two columns"), ("X1\tY1\n", "X1")],
)
def test_barcode_translation_rejects_invalid_table(tmp_path, text, message):
    (table := tmp_path / "table.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        translate_barcodes(pd.Index(["A1", "A2"]), table)


def test_noise_assay_gets_low_weight():
    rng = np.random.default_rng(0)
    signal = 3 * rng.normal(size=(6, 8))[rng.integers(0, 6, 600)] + rng.normal(size=(600, 8))
    _, noise_weights = compute_component_weights([signal, 100 * rng.normal(size=(600, 20))], rng)
    assert noise_weights.sum() < 0.15


def simulate_modality(types, rng, *, levels):
    """Simulate two cell types, as binary accessibility or as levels with 20% observed."""
    rates = rng.choice([0.03, 0.3], (2, 600), p=[0.7, 0.3])[types]
    if levels:
        values = (rates - 0.1 + rng.normal(0, 0.15, rates.shape)) * (rng.random(rates.shape) < 0.2)
    else:
        values = rng.random(rates.shape) < rates
    matrix, depth = csr_matrix(values, dtype=np.float32), rng.uniform(900, 1_100, len(types))
    obs = pd.DataFrame({"n_features": matrix.getnnz(axis=1), "depth": depth})
    profiles = Profiles(matrix, np.log(depth), obs[[]], missing_values=levels)
    coordinates = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)[0][:, :4]
    return Modality(
        ASSAYS["methylation" if levels else "atac"],
        obs,
        coordinates,
        profiles,
        RowBlocks.from_matrix(matrix),
    )


@pytest.mark.parametrize("landmarks", [np.arange(400), np.arange(0, 400, 2)], ids=["all", "half"])
def test_joint_clustering_combines_complementary_assays(landmarks):
    rng = np.random.default_rng(1)
    types, pairs = rng.integers(0, 4, 400), build_cells([f"C{n}" for n in range(400)])
    assays = {
        "atac": simulate_modality(types // 2, rng, levels=False),
        "methylation": simulate_modality(types % 2, rng, levels=True),
    }
    settings = complete_settings({"samples": ""}) | {"n_neighbours": 15}
    joint, _ = cluster_paired_cells(pairs, assays, landmarks, settings, rng)
    assert adjusted_rand_score(types, joint.obs["cluster"]) > 0.97


def test_joint_neighbours_are_batch_balanced_beyond_landmarks():
    rng, batches = np.random.default_rng(2), np.arange(200) % 2
    data = simulate_modality(rng.integers(0, 2, 200), rng, levels=False)
    data = data._replace(profiles=replace(data.profiles, batches=batches, integration="bbknn"))
    settings = complete_settings({"samples": "", "clustering": {"method": "leiden"}})
    pairs, landmarks = build_cells([f"C{n}" for n in range(200)]), np.arange(100)
    assays = {"atac": data, "rna": data}
    joint, _ = cluster_paired_cells(pairs, assays, landmarks, settings | {"n_neighbours": 15}, rng)
    neighbours = joint.obsp["distances"].indices.reshape(200, 13)
    assert set(batches[neighbours].sum(axis=1) + batches) == {7}  # including the cell itself


def test_write_multiome_reorders_cells_and_keeps_observed_zeros(tmp_path):
    levels = csr_matrix(([0.0, 0.5, 1.0], [0, 1, 1], [0, 1, 2, 3]), dtype=np.float32)
    data = AnnData(levels, pd.DataFrame(index=list("abc")), layers={"covered": levels.copy()})
    write_result(data, tmp_path / "methylation.h5ad")
    names, path = pd.DataFrame({"methylation": ["c", "a"]}, ["x", "y"]), tmp_path / "joint.h5mu"
    write_multiome(
        AnnData(obs=names[[]]), {"methylation": tmp_path / "methylation.h5ad"}, names, path
    )
    stored = read_modality(path, "methylation")
    assert list(stored.obs_names) == ["x", "y"]
    for matrix in (stored.X, stored.layers["covered"]):
        assert (list(matrix.indices), list(matrix.data)) == ([1, 0], [1, 0])
