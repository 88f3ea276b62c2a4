"""Label transfer and marker-list annotation, against simulated cell types."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.annotation.gene_signal import aggregate_by_gene
from epiweave.annotation.label_transfer import transfer_labels
from epiweave.annotation.marker_lists import label_by_markers
from epiweave.annotation.names import assign_cluster_names
from epiweave.annotation.reference import compute_label_profiles, detect_assay, read_gene_matrix
from epiweave.assays.registry import ASSAYS
from epiweave.errors import InputError

TYPES = ["B", "T/NK", "<myeloid>", "stem"]
GENES = pd.DataFrame(index=[f"Gene{n}" for n in range(600)])
# Each type has 40 specific upregulated genes.
UPREGULATED = np.arange(600) // 40 == np.arange(4)[:, None]


def simulate_cells(assay, seed, types=(0, 1, 2, 3)):
    """Simulate 400 cells, with assay-specific gene baselines and low depth for ATAC."""
    rng = np.random.default_rng(seed)
    type_index = rng.choice(types, 400)
    baseline = np.random.default_rng(len(assay)).lognormal(0, 0.6, 600)
    if assay == "methylation":
        level = np.where(UPREGULATED[type_index], 0.4, 0.8) * rng.uniform(0.8, 1, (400, 1))
        observed = np.nonzero(rng.random(level.shape) < 0.3)
        values = csr_matrix((rng.binomial(3, level[observed]) / 3, observed), level.shape)
    else:
        depth = rng.lognormal(np.log(1 if assay == "rna" else 0.1), 0.4, (400, 1))
        values = csr_matrix(rng.poisson(depth * baseline * np.where(UPREGULATED[type_index], 4, 1)))
    obs = pd.DataFrame(index=[f"c{n}" for n in range(400)])
    obs["type"], obs["cluster"] = (
        np.array(TYPES)[type_index],
        pd.Categorical((type_index + 1).astype(str)),
    )
    uns = {"assay": assay, "values": "levels" if assay == "methylation" else "counts"}
    embedding = np.eye(4)[type_index] + rng.normal(0, 0.1, (400, 4))
    return AnnData(values.astype(np.float32), obs, GENES, uns, obsm={"X_embedding": embedding})


def get_assay(data):
    return ASSAYS[data.uns["assay"]]


def read_reference(path):
    assay = detect_assay(path, ASSAYS.values())
    data = read_gene_matrix(path, assay, None, 0)
    data.uns["assay"] = assay.name
    return data


def run_transfer(data, reference):
    profiles = compute_label_profiles(reference, get_assay(reference), "type", "reference.h5ad")
    return transfer_labels(data, get_assay(data), profiles, 0.5, np.random.default_rng(0))[0]


def compute_accuracy(data, reference):
    return (run_transfer(data, reference)["transferred_label"] == data.obs["type"]).mean()


@pytest.mark.parametrize("source", ["rna", "atac", "methylation"])
@pytest.mark.parametrize("target", ["rna", "atac", "methylation"])
def test_transfer_labels_works_across_assays(source, target):
    assert compute_accuracy(simulate_cells(target, 1), simulate_cells(source, 2)) > 0.97


@pytest.mark.parametrize("assay", ["rna", "atac"])
def test_transfer_labels_marks_missing_type_unknown(assay):
    data = simulate_cells(assay, 1)
    labels = run_transfer(data, simulate_cells("rna", 2, (0, 1, 2)))["transferred_label"]
    assert (labels == data.obs["type"].replace("stem", "unknown")).mean() > 0.95


def test_transfer_labels_handles_single_type_query():
    assert compute_accuracy(simulate_cells("rna", 1, (1,)), simulate_cells("rna", 2)) > 0.95


def test_transfer_labels_gives_unknown_for_shuffled_genes():
    reference = simulate_cells("rna", 2)
    reference.var_names = np.random.default_rng(0).permutation(reference.var_names)
    result = run_transfer(simulate_cells("atac", 1), reference)
    assert (result["transferred_label"] == "unknown").mean() > 0.95


def test_transfer_confidence_is_low_for_ambiguous_labels():
    data, reference = simulate_cells("rna", 1), simulate_cells("rna", 2)
    is_b = reference.obs["type"] == "B"
    reference.obs.loc[is_b, "type"] = np.resize(["B1", "B2", "B3"], is_b.sum())
    confidence = run_transfer(data, reference)["transfer_confidence"].groupby(data.obs["type"])
    assert confidence.mean()["B"] < 0.8 < 0.95 < confidence.mean()["stem"]


def test_transfer_labels_rejects_disjoint_gene_names():
    reference = simulate_cells("rna", 2)
    reference.var_names = [f"ENSG{n}" for n in range(600)]
    with pytest.raises(InputError, match=r"reference.h5ad.*'ENSG0'.*no genes in common.*'Gene0'"):
        run_transfer(simulate_cells("atac", 1), reference)


@pytest.mark.parametrize("layout", ["counts", "log", "scaled", "ids"])
def test_reference_accepts_common_h5ad_layouts(layout, tmp_path):
    reference = simulate_cells("rna", 2)
    if layout in ("log", "scaled"):
        reference.X = reference.X.log1p()
    if layout == "scaled":
        reference.raw = reference
        reference.X = reference.X.toarray() - 1
    if layout == "ids":
        reference.var = pd.DataFrame({"feature_name": GENES.index.str.upper()}, GENES.index + "_id")
    reference.write_h5ad(tmp_path / "r.h5ad")
    assert compute_accuracy(simulate_cells("atac", 1), read_reference(tmp_path / "r.h5ad")) > 0.97


def test_reference_rejects_invalid_file_and_column(tmp_path):
    (tmp_path / "r.h5ad").write_text("barcode,type")
    with pytest.raises(InputError, match="cannot be read as an h5ad"):
        read_reference(tmp_path / "r.h5ad")
    with pytest.raises(InputError, match="Change it to 'type'"):
        compute_label_profiles(simulate_cells("rna", 2), ASSAYS["rna"], "typo", "r.h5ad")


def test_aggregate_by_gene_keeps_observed_zeros():
    regions = pd.DataFrame({"chrom": "1", "start": [0, 100, 500], "end": [50, 150, 600]}, [*"abc"])
    genes = pd.DataFrame({"chrom": "chr1", "start": [0, 550], "end": [120, 900]}, ["G", "H"])
    levels = csr_matrix(([0.2, 0.6, 0.0, 1.0], ([0, 0, 0, 1], [0, 1, 2, 1])), (2, 3))
    pooled = aggregate_by_gene(AnnData(levels, var=regions, uns={"values": "levels"}), genes).X
    np.testing.assert_allclose(pooled.toarray(), [[0.4, 0], [1, 0]])
    assert pooled.getnnz(axis=1).tolist() == [2, 1]
    summed = aggregate_by_gene(AnnData(levels * 5, var=regions, uns={"values": "counts"}), genes).X
    np.testing.assert_allclose(summed.toarray(), [[4, 0], [5, 0]])


@pytest.mark.parametrize("assay", ["rna", "atac", "methylation"])
def test_label_by_markers_labels_only_listed_types(assay):
    data = simulate_cells(assay, 1)
    marker_lists = {
        TYPES[type_index]: [f"GENE{40 * type_index + n}" for n in range(5)]
        for type_index in range(3)
    }
    marker_lists |= {"absent type": ["Gene500", "Gene501"], "misspelt": ["Gnee1"]}
    result, evidence = label_by_markers(data, get_assay(data), marker_lists, 0.5)
    assert result["marker_label"].tolist() == data.obs["type"].replace("stem", "unknown").tolist()
    assert evidence["genes"].query("not used")["gene"].tolist() == ["Gnee1"]


@pytest.mark.parametrize("n_clusters", [1, 4])
def test_label_by_markers_leaves_random_clusters_unknown(n_clusters):
    data = simulate_cells("rna", 1)
    data.obs["cluster"] = pd.Categorical((np.arange(400) % n_clusters).astype(str))
    result, _ = label_by_markers(
        data, get_assay(data), {"B": ["Gene0", "Gene1"], "T": ["Gene40"]}, 0.5
    )
    assert set(result["marker_label"]) == {"unknown"}


def test_label_by_markers_leaves_mixed_clusters_unknown():
    data, rng = simulate_cells("rna", 1), np.random.default_rng(0)
    mixed_clusters = (rng.random(400) < np.where(data.obs["type"] == "B", 0.65, 0.35)).astype(int)
    data.obs["cluster"] = pd.Categorical(mixed_clusters.astype(str))
    data.obsm["X_embedding"] = np.eye(2)[mixed_clusters] + rng.normal(0, 0.1, (400, 2))
    marker_lists = {
        TYPES[type_index]: [f"Gene{40 * type_index + n}" for n in range(10)]
        for type_index in range(4)
    }
    assert set(label_by_markers(data, get_assay(data), marker_lists, 0.5)[0]["marker_label"]) == {
        "unknown"
    }


def test_label_by_markers_rejects_unmeasured_genes():
    with pytest.raises(InputError, match=r"none of its genes \('CD19'\)"):
        label_by_markers(simulate_cells("rna", 1), ASSAYS["rna"], {"B": ["CD19"]}, 0.5)


def test_cluster_name_precedence_is_table_markers_reference():
    columns = {
        "cluster": list("11223344"),
        "marker_label": ["m"] * 4 + ["unknown"] * 4,
        "transferred_label": list("tttttttu"),
    }
    cells = pd.DataFrame(columns, dtype="category")
    assert assign_cluster_names(cells, {"1": "mine"})["name"].tolist() == [
        "mine",
        "m",
        "t",
        "unknown",
    ]
    with pytest.raises(InputError, match="there is no cluster '9'"):
        assign_cluster_names(cells, {"9": "mine"})
