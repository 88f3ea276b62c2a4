"""Matching of cells across assays by barcode."""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np
import pandas as pd

from epiweave.errors import InputError, format_examples
from epiweave.qc.barcodes import get_paired_barcodes, match_barcodes
from epiweave.qc.cell_calling import MIN_EMBEDDING_SIZE
from epiweave.qc.metadata.columns import COMPUTED_COLUMNS

_HINT = (
    "If a cell has different barcodes in the assays, give a table of barcode pairs in the sample "
    "sheet's barcode_translation column. If they are different cells, give each row a distinct "
    "sample name, since rows with the same name are paired"
)


def pair_cells(cells: Mapping[str, pd.DataFrame], samples: Sequence[str]) -> pd.DataFrame:
    """Return `sample`, `barcode` and one column per assay with the cell's name in that assay.

    `cells` holds each assay's retained cells. The first assay gives the result its index. The
    second has the largest matrix and sets the row order, so that its rows can be streamed.
    """
    first, second, *_ = cells.values()
    sample_pairs = [
        _pair_sample({assay: obs[obs["sample"] == name] for assay, obs in cells.items()}, name)
        for name in samples
    ]
    names = pd.concat(sample_pairs)
    if len(names) < MIN_EMBEDDING_SIZE:
        cause = f"only {len(names)} cells were retained in all of {' and '.join(cells)}"
        raise InputError("The sample sheet", cause, _HINT)
    names = names.iloc[second.index.get_indexer(names.iloc[:, 1]).argsort()]
    pairs = first.loc[names.index, ["sample", "barcode"]].join(names)
    return pairs.assign(sample=pairs["sample"].cat.remove_unused_categories())


def count_paired_cells(cells: Mapping[str, pd.DataFrame], pairs: pd.DataFrame) -> pd.DataFrame:
    """Count each assay's retained cells and the `shared` cells, for every sample."""
    tables = chain(cells.items(), [("shared", pairs)])
    counts = {name: obs["sample"].astype(object).value_counts(sort=False) for name, obs in tables}
    return pd.DataFrame(counts).fillna(0).astype(int)


def merge_user_columns(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Merge the user's columns from each assay's `obs`. The first column not all NA is used."""
    columns: dict[str, pd.Series] = {}
    for table in tables:
        for name, values in table.drop(columns=list(COMPUTED_COLUMNS), errors="ignore").items():
            if name not in columns or columns[name].isna().all():
                columns[name] = values
    return pd.DataFrame(columns, tables[0].index)


def _pair_sample(cells: Mapping[str, pd.DataFrame], sample: str) -> pd.DataFrame:
    (first, first_obs), *other_assays = cells.items()
    names = pd.DataFrame({first: first_obs.index}, first_obs.index)
    for assay, obs in other_assays:
        barcodes = get_paired_barcodes(first_obs), get_paired_barcodes(obs)
        rows = match_barcodes(*barcodes, f"Sample {sample!r}")
        # A filter or a subset can leave a sample without cells, which is not an error.
        if (rows < 0).all() and len(first_obs) and len(obs):
            cause = (
                f"its {first} cells ({format_examples(barcodes[0], 3)}) and "
                f"its {assay} cells ({format_examples(barcodes[1], 3)}) share no barcode"
            )
            raise InputError(f"Sample {sample!r}", cause, _HINT)
        names[assay] = np.array([*obs.index, None], object)[rows]
    return names.dropna()
