"""Samples whose matrices list different features."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.assays.atac.matrices import import_matrix
from epiweave.assays.atac.normalisation import normalise_accessibility_blocks
from epiweave.assays.registry import ASSAYS
from epiweave.assays.rna.matrices import import_expression
from epiweave.differential import feature_blocks
from epiweave.differential.batches import compare_within_batches
from epiweave.differential.comparison import compare_groups, resolve_test_name
from epiweave.differential.contrasts import compute_contrast_table
from epiweave.differential.statistics import adjust_p_values
from epiweave.embedding.embed import compute_components, compute_embedding
from epiweave.embedding.integration.mixing import compute_batch_mixing, compute_neighbour_purity
from epiweave.embedding.private_features import select_embedding_features
from epiweave.embedding.profiles import Profiles
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.numerics.sparse import compute_marginal_sums
from epiweave.qc.features.feature_lists import find_shared_features, mask_unmeasured
from epiweave.qc.features.sample_matrices import stack_by_feature_name
from epiweave.runtime.settings.validation import complete_settings
from projects import SHARED_DATA, needs_shared_data

SETTINGS = complete_settings({"samples": ""})


def stack_samples(data, select_features):
    """Split `data` by `sample`, apply `select_features` to each subset, and stack them."""
    subsets = {
        name: data[data.obs["sample"] == name].copy() for name in data.obs["sample"].unique()
    }
    subsets = {name: subset[:, select_features(subset)].copy() for name, subset in subsets.items()}
    matrix, features = stack_by_feature_name(subsets)
    cells = pd.concat(subset.obs for subset in subsets.values())
    depth = compute_marginal_sums(matrix[:, find_shared_features(features)])[0]
    return AnnData(matrix, cells.assign(depth=depth), features, data.uns)


def build_detection_filter(min_fraction):
    return lambda subset: compute_marginal_sums(subset.X, 0)[1] >= min_fraction * subset.n_obs


def build_random_filter(fraction):
    rng = np.random.default_rng(0)
    return lambda subset: rng.random(subset.n_vars) < fraction


def read_public_samples(assay, shared_types, private_types):
    """Alternate `shared_types` between samples a and b, and put `private_types` in b."""
    if assay == "atac":
        directory, column = SHARED_DATA / "atac/bonemarrow_facs", "label"
        data = import_matrix(directory / "matrix.mtx.gz", "mtx")
    else:
        directory, column = SHARED_DATA / "rna/zheng_pbmc_facs", "subpop"
        data = import_expression(directory / "matrix.mtx.gz", "mtx", "counts")[::5].copy()
        data.uns["values"] = "counts"
    types = pd.read_csv(directory / "cells.tsv", sep="\t", index_col=0)[column][data.obs_names]
    data.obs["type"], data.uns["assay"] = types, assay
    data.obs["sample"] = np.where(types.isin(private_types) | (np.arange(len(types)) % 2), "b", "a")
    return data[types.isin(shared_types + private_types)].copy()


def embed_accessibility(matrix, cells):
    data = AnnData(
        normalise_accessibility_blocks(
            RowBlocks.from_matrix(matrix), method="balanced", binarise=True
        ).load(),
        cells,
    )
    profiles, rng = (
        Profiles.from_anndata(data, ASSAYS["atac"], SETTINGS["embedding"]),
        np.random.default_rng(0),
    )
    return compute_embedding(compute_components(profiles, rng), profiles, rng).coordinates


def get_codes(data, column):
    return pd.factorize(data.obs[column])[0]


def get_default_test(data):
    return resolve_test_name(data, ASSAYS[data.uns["assay"]], "auto")


def find_markers(data, groups):
    return compare_within_batches(data, groups, np.zeros(data.n_obs, int), get_default_test(data))


def test_embedding_separates_types_by_private_peaks():
    rng, types = np.random.default_rng(0), np.repeat([0, 1, 0, 2], 80)
    peak_types = np.repeat([-1, 0, 1, 2], [1500, 300, 300, 300])
    rates = np.where((peak_types < 0) | (peak_types == types[:, None]), 0.3, 0.01)
    cells = pd.DataFrame({"type": types, "sample": np.repeat(["a", "b"], 160)}).rename(str)
    counts = csr_matrix(rng.poisson(rates).astype(np.uint16))
    data = stack_samples(AnnData(counts, cells), build_detection_filter(0.05))
    coordinates = embed_accessibility(
        select_embedding_features(data.X, data.obs, data.var)[0], data.obs
    )
    shared_only = embed_accessibility(data.X[:, find_shared_features(data.var)], data.obs)
    assert compute_neighbour_purity(shared_only, types) < 0.8
    assert compute_neighbour_purity(coordinates, types) > 0.99
    assert compute_batch_mixing(coordinates, get_codes(data, "sample"), types) > 0.8


@needs_shared_data
@pytest.mark.parametrize(
    "select_features", [build_detection_filter(0.05), build_random_filter(0.7)]
)
def test_feature_lists_do_not_split_shared_types(select_features):
    data = stack_samples(read_public_samples("atac", ["HSC", "LMPP", "GMP"], []), select_features)
    samples, types = get_codes(data, "sample"), get_codes(data, "type")
    matrix = select_embedding_features(data.X, data.obs, data.var)[0]
    assert compute_batch_mixing(embed_accessibility(data.X, data.obs), samples, types) < 0.2
    assert compute_batch_mixing(embed_accessibility(matrix, data.obs), samples, types) > 0.9
    assert adjust_p_values(compare_groups(data, samples, get_default_test(data)).p[0]).min() < 1e-4
    assert adjust_p_values(find_markers(data, samples).p[0]).min() > 0.05


@needs_shared_data
def test_private_type_keeps_its_marker_genes():
    data = read_public_samples("rna", ["T cell", "NK cell"], ["B cell"])
    data = stack_samples(data, build_detection_filter(0.03))
    columns = select_embedding_features(data.X, data.obs, data.var)[1]
    differences = find_markers(data, (data.obs["type"] != "B cell").to_numpy(int))
    top_features = data.var.iloc[np.argsort(-differences.score[0])[:20]]
    private = top_features.index[~find_shared_features(top_features)]
    assert {"CD79A", "MS4A1"} <= set(private) & set(data.var_names[columns])


@needs_shared_data
@pytest.mark.parametrize("sample_count", [2, 4])
def test_contrast_excludes_unmeasured_genes(sample_count):
    data = read_public_samples("rna", ["T cell"], [])
    data = data[:, compute_marginal_sums(data.X, 0)[1] >= 60].copy()
    indices = np.arange(data.n_obs) % sample_count
    data.obs = data.obs.assign(
        sample=indices.astype(str),
        side=(indices % 2).astype(str),
        cluster=pd.Categorical(["1"] * data.n_obs),
    )
    data = stack_samples(data, build_random_filter(0.7))
    contrast = {"column": "side", "a": "0", "b": "1", "replicate": "sample"}
    table = compute_contrast_table(data, ASSAYS[data.uns["assay"]], "null", contrast, "auto")
    assert set(table["feature"]) == set(data.var_names[find_shared_features(data.var)])
    assert table["adjusted_p"].min() > 0.05


@pytest.fixture
def three_samples():
    rng = np.random.default_rng(0)
    cells = pd.DataFrame({"sample": np.repeat(list("abc"), 30), "size_factor": 1.0}).rename(str)
    counts = csr_matrix(rng.poisson(2, (90, 60)).astype(np.uint16))
    return stack_samples(AnnData(counts, cells), build_random_filter(0.7))


def test_compare_within_batches_uses_only_measured_cells(three_samples):
    data, groups = three_samples, np.arange(90) % 3 * (np.arange(90) >= 30)
    values = mask_unmeasured(data.X.toarray(), data.obs, data.var)
    differences = compare_within_batches(data, groups, np.zeros(90, int), "wilcoxon")
    for column, is_measured in enumerate(~np.isnan(values.T)):
        if is_measured[30:].any():
            expected = compare_groups(
                data[is_measured, [column]].copy(), groups[is_measured], "wilcoxon"
            )
            np.testing.assert_allclose(differences.p[:, column], expected.p[:, 0], rtol=1e-5)
        else:
            assert np.isnan(differences.effect[:, column]).all()


def test_feature_blocks_exclude_unmeasured_cells(three_samples, monkeypatch):
    monkeypatch.setattr(feature_blocks, "MAX_PATTERN_COUNT", 2)
    values = mask_unmeasured(three_samples.X.toarray(), three_samples.obs, three_samples.var)
    blocks = list(feature_blocks.split_feature_blocks(three_samples))
    assert sorted(np.concatenate([block.columns for block in blocks])) == list(
        range(values.shape[1])
    )
    assert not any(np.isnan(values[np.ix_(block.rows, block.columns)]).any() for block in blocks)
