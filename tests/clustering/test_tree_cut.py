from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import cdist

from epiweave.clustering.tree_cut import cut_tree_dynamically


@pytest.mark.parametrize(
    ("case", "method", "options"),
    [
        ("ward", "ward", {}),
        ("average", "average", {}),
        ("modules", "average", {"scatter": 0.82, "cut_height": 7, "assign_globally": True}),
    ],
)
def test_dynamic_tree_cut_matches_r(case, method, options):
    table = pd.read_csv(Path(__file__).with_name("tree_cut_expected.tsv"), sep="\t")
    points = table.filter(like="X").to_numpy()
    tree = linkage(points, method)
    labels = cut_tree_dynamically(
        tree, lambda a, b: cdist(points[a], points[b]), min_size=10, **options
    )
    np.testing.assert_array_equal(labels + 1, table[case])
