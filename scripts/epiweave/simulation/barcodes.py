"""Random droplet barcodes in Cell Ranger's format."""

import numpy as np
import pandas as pd

BARCODE_LENGTH = 16


def generate_barcodes(count: int, rng: np.random.Generator) -> pd.Index:
    codes = rng.choice(4**BARCODE_LENGTH, count, replace=False)
    letters = np.array(list("ACGT"))[(codes[:, None] >> (2 * np.arange(BARCODE_LENGTH))) & 3]
    return pd.Index(np.char.add(letters.view(f"U{BARCODE_LENGTH}").ravel(), "-1"), dtype=object)
