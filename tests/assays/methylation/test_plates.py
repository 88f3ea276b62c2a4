import numpy as np
import pandas as pd

from epiweave.assays.methylation.plates import read_plate_codes
from epiweave.assays.methylation.thresholds import build_methylation_thresholds
from epiweave.qc.cell_calling import apply_thresholds, initialise_status, is_kept
from methylomes import DEFAULTS


def test_thresholds_are_computed_per_plate(tmp_path):
    """One failed well of the deep plate has the shallow plate's coverage."""
    sites = np.random.default_rng(0).lognormal(np.repeat([14, 13.3], [300, 40]), 0.1)
    sites[0] = np.exp(13.3)
    barcodes = pd.Index([f"well{index}" for index in range(340)])
    metadata = pd.DataFrame({"Barcode": barcodes, "Plate": np.repeat(["a", "b"], [300, 40])})
    metadata[::-1].to_csv(tmp_path / "cells.csv", index=False)
    cells = initialise_status(pd.DataFrame({"n_sites": sites.round()}, barcodes), "n_sites", None)

    plates = read_plate_codes("sample", barcodes, tmp_path / "cells.csv")
    qc = DEFAULTS["methylation"]["qc"]
    cells, records = apply_thresholds(
        cells, build_methylation_thresholds("CG"), qc, "sample", plates
    )
    assert is_kept(cells).tolist() == [False] + [True] * 339
    assert [record["setting"] for record in records] == ["min_sites", "min_sites", "max_sites"]


def test_failed_and_unlisted_wells_are_dropped():
    medians = np.repeat([1e6, 12_000, 30], [86, 10, 4])
    sites = np.random.default_rng(0).lognormal(np.log(medians), 0.1).round()
    cells = initialise_status(pd.DataFrame({"n_sites": sites}), "n_sites", None)
    thresholds, plates = build_methylation_thresholds("CG"), np.repeat([0, -1], [96, 4])
    cells, _ = apply_thresholds(cells, thresholds, DEFAULTS["methylation"]["qc"], "s", plates)
    assert is_kept(cells).tolist() == [True] * 86 + [False] * 14
