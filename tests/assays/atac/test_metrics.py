import pandas as pd
import pytest

from epiweave.report.summary.sample_warnings import check_tss_profile
from reads import build_intervals, generate_fragments, import_rows

TSS = 10_000
GENE = build_intervals([("chr1", TSS, 15_000, "+")], ["A"])
# Starts fill the left half of the span and ends the right, so each base has one insertion.
UNIFORM_FRAGMENTS = [("chr1", start, start + 3_001, "a") for start in range(TSS - 3_000, TSS)]


def test_tss_enrichment_matches_worked_example(tmp_path):
    """Expect 1 and 2.089 in ArchR's central 101 bases, with one pseudocount in the flanks."""
    tss_fragments = [("chr1", TSS, TSS + 4_000 + n, "a") for n in range(110)]
    for rows, expected in ((UNIFORM_FRAGMENTS, 1), (UNIFORM_FRAGMENTS + tss_fragments, 2.089)):
        cells, _ = import_rows(rows, tmp_path, genes=GENE)
        assert cells.obs["tss_enrichment"].item() == pytest.approx(expected / 1.001, abs=2e-4)


def test_qc_metrics_match_definitions(tmp_path):
    genes = [("chr1", 900, 5_000, "+"), ("chr1", 10, 2_500, "-"), ("chr2", 5, 29_500, "-")]
    nuclear = generate_fragments(3_000)
    mito = generate_fragments(200, 1, {"chrM": 16_000})
    rows = [(*row, 1 + row[1] % 3) for row in nuclear + mito]
    cells, _ = import_rows(rows, tmp_path, genes=build_intervals(genes))
    table = pd.DataFrame(rows, columns=["chrom", "start", "end", "barcode", "reads"])
    for barcode, all_rows in table.groupby("barcode"):
        nuclear_rows = all_rows[all_rows["chrom"] != "chrM"]
        size = nuclear_rows["end"] - nuclear_rows["start"]
        distances = pd.concat(
            (
                insertions[nuclear_rows["chrom"] == chrom] - (start if strand == "+" else end - 1)
            ).abs()
            for chrom, start, end, strand in genes
            for insertions in (nuclear_rows["start"], nuclear_rows["end"] - 1)
        )
        background = (distances.between(1_501, 2_000).sum() + 1) / 1_000
        expected = {
            "n_fragments": len(nuclear_rows),
            "duplicate_fraction": 1 - len(all_rows) / all_rows["reads"].sum(),
            "mito_fraction": 1 - len(nuclear_rows) / len(all_rows),
            "nucleosome_signal": size.between(147, 293).sum() / (size < 147).sum(),
            "tss_enrichment": (distances <= 50).sum() / 101 / background,
        }
        assert cells.obs.loc[barcode, list(expected)].to_dict() == pytest.approx(expected, 1e-5)


def test_qc_curves_are_strand_aware_and_normalised(tmp_path):
    gene = build_intervals([("chr1", 5_000, TSS + 1, "-")])
    cells, _ = import_rows([("chr1", TSS - 519, TSS - 499, "a")], tmp_path, genes=gene)
    profile, sizes = (curve.to_numpy() for curve in cells.uns["curves"].values())
    assert profile[profile[:, 1] > 0, 0].tolist() == [510]
    assert sizes[sizes[:, 1] > 0].tolist() == [[20, 1]]


@pytest.mark.parametrize("tss_fragment_count", [0, 1_000])
def test_report_flags_flat_tss_profile(tmp_path, tss_fragment_count):
    rows = UNIFORM_FRAGMENTS + [
        ("chr1", TSS, TSS + 4_000 + n, "a") for n in range(tss_fragment_count)
    ]
    cells, _ = import_rows(rows, tmp_path, genes=GENE)
    assert ("flat TSS profile" in "".join(check_tss_profile(cells.uns))) == (
        tss_fragment_count == 0
    )
