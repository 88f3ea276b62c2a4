"""Feature names, and parsing of coordinates from peak names."""

import logging
import re

import numpy as np
import pandas as pd

from epiweave.errors import InputError, format_examples
from epiweave.genome.intervals import has_coordinates

log = logging.getLogger(__name__)

_POSITION = re.compile(r"^(?P<chrom>.+)[:_-](?P<start>[0-9]{1,10})[_-](?P<end>[0-9]{1,10})$")


def make_names_unique(names: pd.Series | pd.Index) -> pd.Index:
    """Add a suffix to duplicate names, as scanpy does: a second TBCE becomes TBCE-1."""
    from anndata.utils import make_index_unique

    return make_index_unique(pd.Index(names.to_numpy(), dtype=object))


def are_positions(names: pd.Index) -> bool:
    return all(map(_POSITION.match, names[:1000]))


def add_coordinates(features: pd.DataFrame) -> pd.DataFrame:
    """Add coordinates if every name has the form chr1:1-2, chr1-1-2 or chr1_1_2."""
    if not has_coordinates(features):
        coordinates = features.index.to_series().str.extract(_POSITION)
        if (
            is_invalid := ~(coordinates["start"].astype(float) <= coordinates["end"].astype(float))
        ).any():
            log.info("no coordinates in names such as %s", coordinates.index[is_invalid][0])
            return features
        features = features.assign(**coordinates)
    return features.astype({"chrom": str, "start": np.int64, "end": np.int64})


def require_coordinates(peaks: pd.DataFrame, section: str) -> None:
    if not has_coordinates(peaks):
        invalid_names = peaks.index[peaks.index.to_series().str.extract(_POSITION)["start"].isna()]
        example_names = format_examples(invalid_names if len(invalid_names) else peaks.index, 2)
        cause = f"the peaks have no coordinates (some are named {example_names})"
        hint = "Name all peaks in the form chr1:100-600, or remove the section"
        raise InputError(f"Setting {section}", cause, hint)
