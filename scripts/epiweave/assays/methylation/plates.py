"""Each cell's plate, from the `plate` column of the cell metadata."""

from pathlib import Path

import numpy as np
import pandas as pd

from epiweave.io.tables import read_table
from epiweave.qc.barcodes import match_barcodes


def read_plate_codes(sample: str, barcodes: pd.Index, path: Path) -> np.ndarray:
    """Return an integer per barcode, which is -1 where `path` gives no plate."""
    table = pd.DataFrame(read_table(path, ["barcode"], ["sample", "plate"]).columns, dtype=str)
    codes = np.full(len(barcodes), -1)
    if "plate" not in table:
        return codes
    if "sample" in table and (table["sample"] == sample).any():
        table = table[table["sample"] == sample]
    table = table.drop_duplicates("barcode")
    rows = match_barcodes(pd.Index(table["barcode"]), barcodes, path)
    codes[rows[rows >= 0]] = pd.factorize(table["plate"].mask(table["plate"] == ""))[0][rows >= 0]
    return codes
