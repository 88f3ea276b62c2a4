import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from epiweave.numerics.neighbours import compute_coarse_partition


def test_coarse_partition_matches_scikit_learn():
    points = np.random.default_rng(1).normal(size=(1_500, 6)).astype(np.float32)
    initial_centres = points[np.random.default_rng(0).permutation(len(points))[:12]]
    expected = KMeans(12, init=initial_centres, max_iter=10, tol=0).fit(points).predict(points)
    labels = compute_coarse_partition(points, 12, np.random.default_rng(0))
    assert adjusted_rand_score(expected, labels) > 0.99
