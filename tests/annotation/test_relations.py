"""Matching of features, cells and markers between AnnData objects."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

from epiweave.annotation.column_transfer import transfer_columns
from epiweave.annotation.features import find_genes_within, find_nearest_features, locate_features
from epiweave.annotation.shared_markers import tabulate_shared_markers
from epiweave.assays.registry import ASSAYS
from epiweave.errors import InputError


def simulate_intervals(count, chroms, max_length, seed):
    rng = np.random.default_rng(seed)
    start = rng.integers(0, 3_000, count)
    columns = {"start": start, "end": start + rng.integers(1, max_length, count)}
    table = pd.DataFrame({"chrom": rng.choice(chroms, count), **columns})
    return table.assign(strand=rng.choice(["+", "-"], count)).rename(lambda n: f"f{seed}_{n}")


def compute_all_distances(features, targets):
    return pd.DataFrame(
        [
            (a.Index, b.Index, max(0, b.start - (a.end - 1), a.start - (b.end - 1)))
            for a in features.itertuples()
            for b in targets.itertuples()
            if a.chrom == f"chr{b.chrom}"
        ],
        columns=["feature", "other", "gap"],
    )


FEATURES, TARGETS = (
    simulate_intervals(200, ["chr1", "chr2", "chr3"], 90, 0),
    simulate_intervals(40, [*"124"], 300, 1),
)


@pytest.mark.parametrize("distance", [0, 1, 150])
def test_find_genes_within_matches_brute_force(distance):
    actual = find_genes_within(FEATURES, TARGETS, distance)[["feature", "gene", "distance"]]
    expected = compute_all_distances(FEATURES, TARGETS).query("gap <= @distance")
    assert sorted(actual.to_numpy().tolist()) == sorted(expected.to_numpy().tolist())


def test_find_nearest_features_matches_brute_force():
    actual = find_nearest_features(locate_features(FEATURES, None), locate_features(TARGETS, None))
    distances = compute_all_distances(FEATURES, TARGETS).set_index(["feature", "other"])["gap"]
    min_distances = distances.groupby("feature").min().to_dict()
    assert dict(zip(actual["feature"], actual["distance"], strict=True)) == min_distances
    assert {
        feature: distances[feature, target] for feature, target, *_ in actual.to_numpy()
    } == min_distances


@pytest.fixture
def run_transfer(tmp_path):
    cells = pd.DataFrame({"barcode": ["AA-1", "CC-1", "GG-1"]}, ["s:AA-1", "s:CC-1", "s:GG-1"])
    peaks = pd.DataFrame({"chrom": "chr1", "start": [0, 900], "end": [100, 950]}, ["p", "q"])
    genes = pd.DataFrame({"chrom": "1", "start": [50, 1_000], "end": [80, 2_000]}, ["G", "H"])

    def transfer(names, **settings):
        obs = pd.DataFrame({"type": ["g", "a"], "good": [True, False]}, names)
        AnnData(obs=obs, var=pd.DataFrame({"mean": [2, 1]}, ["H", "G"])).write_h5ad(tmp_path / "o")
        settings = {"cells": [], "features": [], "distance": 0} | settings
        return transfer_columns(
            AnnData(obs=cells, var=peaks), tmp_path / "o", "old", settings, genes
        )

    return transfer


@pytest.mark.parametrize("names", [["s:GG-1", "s:AA-1"], ["GG-1", "AA-1"], ["GG", "AA"]])
def test_transfer_columns_matches_cells_and_leaves_unmatched_na(run_transfer, names):
    cells, _ = run_transfer(names, cells=["type", "good"])
    assert cells["old_type"].dropna().to_dict() == {"s:AA-1": "a", "s:GG-1": "g"}
    assert cells["old_good"].dropna().to_dict() == {"s:AA-1": False, "s:GG-1": True}


@pytest.mark.parametrize(("distance", "expected"), [(0, {"p": 1}), (60, {"p": 1, "q": 2})])
def test_transfer_columns_matches_genes_to_peaks_by_position(run_transfer, distance, expected):
    _, features = run_transfer(["x", "y"], features=["mean"], distance=distance)
    assert features["old_mean"].dropna().to_dict() == expected


def test_transfer_columns_rejects_unknown_cells_and_columns(run_transfer):
    with pytest.raises(InputError, match=r"none of its barcodes \('x', 'y'\)"):
        run_transfer(["x", "y"], cells=["type"])
    with pytest.raises(InputError, match="Change it to 'type'"):
        run_transfer(["GG", "AA"], cells=["tpye"])


def build_markers(*rows):
    columns = ["cluster", "feature", "nearest_gene", "gene_distance", "score"]
    return pd.DataFrame(rows, columns=columns).assign(effect=1.0, adjusted_p=0.01)


MARKERS = {
    "atac": build_markers(
        ("1", "weak", "Cd3", 10, 3),
        ("1", "strong", "Cd3", 900, 9),
        ("1", "far", "Lyz", 5_000, 9),
        ("2", "p", "Cd19", 0, 5),
    ),
    "methylation": build_markers(("1", "v", "Cd3", 0, -7), ("2", "w", "Cd3", 0, 4)),
    "rna": build_markers(("2", "CD3", None, None, 8), ("2", "CD19", None, None, 8)),
}


def build_cells(prefix, clusters, **columns):
    return pd.DataFrame({"cluster": [*clusters], **columns}, [f"{prefix}{n}" for n in range(4)])


def summarise_markers(cells, markers=MARKERS):
    table = tabulate_shared_markers(markers, dict(zip(markers, cells, strict=True)), ASSAYS, 1_000)
    return table.set_index(["group", "gene"])


def test_shared_markers_match_paired_clusters_by_cells():
    table = summarise_markers([build_cells("c", clusters) for clusters in ("1122", "1122", "2211")])
    assert table["differential_in"].to_dict() == {
        ("atac 1", "CD3"): "atac + methylation + rna",
        ("atac 1", "CD19"): "rna",
        ("atac 2", "CD19"): "atac",
        ("atac 2", "CD3"): "methylation",
    }
    assert table["atac_feature"]["atac 1", "CD3"] == "strong"


def test_shared_markers_match_unpaired_clusters_by_name_or_pool():
    names = {"a": "TTBB", "m": "TTXX", "r": "BBTT"}
    named = summarise_markers(
        [build_cells(prefix, "1122", cluster_name=[*names[prefix]]) for prefix in names]
    )
    assert named["differential_in"]["T", "CD3"] == "atac + methylation + rna"
    assert named["differential_in"]["X", "CD3"] == "methylation"
    pooled = summarise_markers([build_cells(prefix, "1122") for prefix in names])
    assert pooled["differential_in"]["any cluster", "CD19"] == "atac + rna"


def test_shared_markers_are_empty_without_markers():
    no_markers = dict.fromkeys(MARKERS, build_markers())
    assert summarise_markers([build_cells("c", "1111")] * 3, no_markers).empty
