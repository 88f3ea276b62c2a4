import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from sklearn.metrics import adjusted_rand_score

from epiweave.simulation.genome import simulate_genome
from epiweave.simulation.methylation import simulate_cells, simulate_methylomes, write_cells
from methylomes import count_feature_space, embed_and_cluster, import_methylomes, to_sparse_observed


def test_clustering_does_not_split_one_type_by_depth(tmp_path):
    genome = simulate_genome({"chr1": 10_000_000}, n_genes=50, seed=0)
    methylomes = simulate_methylomes(genome, [0], n_regions=6_000, seed=1, flips=(0, 0))
    cells = simulate_cells([1], 300, 1, seed=2).assign(depth=np.geomspace(1_500, 15_000, 300))
    write_cells(tmp_path / "in", methylomes, cells, seed=3)
    sample, open_cell_store = import_methylomes(tmp_path / "in", tmp_path)
    for kind in ("variable_regions", "windows"):
        assert not embed_and_cluster(
            count_feature_space(open_cell_store(), kind), sample.obs["mCG"]
        )[1].any()


@pytest.mark.parametrize("n_rare", [0, 50])
def test_clustering_detects_rare_type_at_half_percent(n_rare):
    """Depth varies tenfold. The rare type has the opposite level in a tenth of the features."""
    rng, n_cells, n_features = np.random.default_rng(0), 10_000, 1_500
    base_levels = np.abs((rng.random(n_features) < 0.8) - rng.beta(3, 17, n_features))
    is_rare, scale = np.arange(n_cells) < n_rare, rng.uniform(0.88, 1, n_cells)
    flipped = np.outer(is_rare, rng.random(n_features) < 0.1)
    depth = rng.permutation(np.geomspace(0.25, 2.5, n_cells))
    sites = rng.poisson(depth[:, None], flipped.shape)
    methylated = rng.binomial(sites, np.abs(flipped - base_levels) * scale[:, None])
    site_counts = np.where(sites > 0, sites, np.nan)
    features = pd.DataFrame({"chrom": ["1"] * n_features}).rename(str)
    data = AnnData(
        to_sparse_observed(methylated / site_counts),
        var=features,
        layers={"sites": to_sparse_observed(site_counts)},
    )
    clusters = embed_and_cluster(data, scale * base_levels.mean())[1]
    assert clusters.max() == (n_rare > 0)
    assert adjusted_rand_score(is_rare, clusters) > 0.9
