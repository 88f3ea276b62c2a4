import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control, fisher_exact

from epiweave.differential.enrichment import GeneUniverse, compute_over_representation
from epiweave.errors import InputError
from epiweave.io.gene_sets import read_gene_sets

SETS = {"T cell, naive": ["CD3E", "CCR7"], "B": ["MS4A1"]}
GENES = pd.DataFrame({"feature_id": [f"ID{n}" for n in range(200)]}, [f"G{n}" for n in range(200)])


def read_gmt_texts(tmp_path, *texts):
    paths = [tmp_path / f"{number}.gmt" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text.encode())
    return read_gene_sets(paths)


@pytest.mark.parametrize(
    "text",
    [
        "T cell, naive\tna\tCD3E\tCCR7\nB\t\tMS4A1",
        "\ufeffMy sets\t\t\r\n\r\nT cell, naive\tna\tCD3E\tCCR7\tCD3E\r\nB\tna\tMS4A1\t\t\r\n",
        "T cell, naive\t\tCD3E,1.0\tCCR7,1.0\nB\t\tMS4A1,1.0\n",
        '"T cell, naive"\t"an open quote\tCD3E\tCCR7\nB\t"a ""closed"" one"\tMS4A1\t,1.0\n',
        '"T cell, naive",na,CD3E,CCR7\nB,na,MS4A1,\n',
        "T cell, naive;na;CD3E; CCR7\n;;;\nB;na;MS4A1;\n",
    ],
)
def test_read_gene_sets_accepts_format_variants(tmp_path, text):
    assert read_gmt_texts(tmp_path, text) == SETS


def test_read_gene_sets_keeps_distinct_sets_with_same_name(tmp_path):
    sets = read_gmt_texts(tmp_path, "A\t\tx\nB\t\ty\n", "A\t\tx\nB\t\tz\n")
    assert sets == {"A": ["x"], "B": ["y"], "B (1.gmt, line 2)": ["z"]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no gene sets found"),
        ("CD3E\nCCR7\n", "first line is 'CD3E'"),
        ("A\t\tx\n\t\ty", "line 2"),
        ('A,,x\nB,"open,y', "cannot parse the file"),
    ],
)
def test_read_gene_sets_rejects_invalid_files(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_gmt_texts(tmp_path, text)


def test_over_representation_matches_fisher_exact():
    rng, selected = np.random.default_rng(0), np.arange(30)
    rows = {f"random {n}": rng.choice(200, 20, replace=False) for n in range(9)}
    rows["enriched"] = np.arange(15, 35)
    sets = {
        name: [*(f"g{n}" for n in indices), "ABSENT", f"ID{indices[0]}"]
        for name, indices in rows.items()
    }
    table = compute_over_representation(
        GeneUniverse.from_gene_sets(GENES, sets | {"tiny": ["G1"]}), selected
    )

    overlaps = [(rows[name] < 30).sum() for name in table["gene_set"]]
    p = [fisher_exact([[n, 20 - n], [30 - n, 150 + n]], "greater").pvalue for n in overlaps]
    np.testing.assert_allclose(table["p"], p)
    np.testing.assert_allclose(table["adjusted_p"], false_discovery_control(p))
    assert table.query("adjusted_p < 0.05")["gene_set"].tolist() == ["enriched"]
    assert table["genes"][0].split() == [f"G{n}" for n in range(15, 30)]
    assert table["fold_enrichment"][0] == 5


def test_over_representation_handles_empty_input():
    assert compute_over_representation(GeneUniverse.from_gene_sets(GENES, {}), np.arange(5)).empty
    universe = GeneUniverse.from_gene_sets(GENES, {"A": ["G1", "G2", "G3"]})
    assert compute_over_representation(universe, np.arange(0))["p"].tolist() == [1]


def test_universe_rejects_mismatched_identifiers():
    with pytest.raises(InputError, match=r"'915'.*'G0'"):
        GeneUniverse.from_gene_sets(GENES, {"A": ["915", "916", "917"]})
