"""Per-cell values for the explorer, encoded as compressed integer colour codes.

Code 0 is a missing value, and code n selects the nth colour of a colouring.
"""

import base64
import zlib
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.embedding.topics.tables import tabulate_compositions
from epiweave.qc.metadata.columns import COMPUTED_COLUMNS, to_string_labels
from epiweave.report.formatting import format_column_name
from epiweave.report.plots.palette import assign_group_colours

Colouring = dict[str, Any]

MAX_CATEGORIES = 1_000
MAX_INTEGER_CATEGORIES = 12
FIRST_COLUMNS = ["cluster", "sample", "cluster_confidence"]
# Few colour levels compress well, and more are indistinguishable on small points.
COLOUR_LEVEL_COUNTS = {"measure": 48, "signal": 12}
_COLOUR_RAMPS = {"measure": ("viridis", 0, 1), "signal": ("magma", 0.85, 0.1)}


def pack_integers(values: np.ndarray) -> dict[str, Any]:
    """Compress integers below 65,536 as a low-byte plane and, if needed, a high-byte plane."""
    is_16_bit = values.max(initial=0) > 255
    planes = np.concatenate([values & 255, values >> 8]) if is_16_bit else values
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)  # LZ77 matching gains nothing on noise
    compressed = compressor.compress(planes.astype(np.uint8).tobytes()) + compressor.flush()
    return {"bytes": base64.b64encode(compressed).decode(), "wide": bool(is_16_bit)}


def build_colour_ramps() -> dict[str, list[str]]:
    return {
        ramp: list(
            map(
                mpl.colors.to_hex,
                mpl.colormaps[name](np.linspace(low, high, COLOUR_LEVEL_COUNTS[ramp])),
            )
        )
        for ramp, (name, low, high) in _COLOUR_RAMPS.items()
    }


def collect_cell_values(data: AnnData) -> list[tuple[str, pd.Series]]:
    """Return the colourable `obs` columns, fate probabilities and topic proportions."""
    other_columns = data.obs.drop(columns=[*FIRST_COLUMNS, "barcode"], errors="ignore")
    columns = [
        *data.obs.filter(FIRST_COLUMNS).items(),
        *filter(_is_colourable, other_columns.items()),
    ]
    fates = data.obsm.get("fate_probabilities", {})
    topics = tabulate_compositions(data) if "X_topics" in data.obsm else {}
    return [
        *(
            (format_column_name(name) if name in COMPUTED_COLUMNS else name, values)
            for name, values in columns
        ),
        *((f"Fate {fate}", probabilities) for fate, probabilities in fates.items()),
        *((str(name), proportions) for name, proportions in topics.items()),
    ]


def encode_cell_colourings(
    values: list[tuple[str, pd.Series]], rows: np.ndarray
) -> list[Colouring]:
    return [
        _encode_categorical_colouring(name, column_values.astype("category").iloc[rows])
        if _is_categorical(column_values)
        else encode_continuous_colouring(name, column_values.to_numpy(float, na_value=np.nan)[rows])
        for name, column_values in values
    ]


def encode_continuous_colouring(
    name: str, values: np.ndarray, missing_label: str = "No value"
) -> Colouring:
    """Encode `values` clipped to percentiles 1 to 99, on a log scale for skewed counts."""
    finite_values = values[np.isfinite(values)]
    low, median, high = (
        np.quantile(finite_values, [0.01, 0.5, 0.99]) if len(finite_values) else (0, 0, 1)
    )
    if low == high:
        low, high = finite_values.min(), finite_values.max()
    is_log = bool(low >= 1 and high > 10 * low and median < (low + high) / 2)
    scale = np.log if is_log else np.asarray
    codes = _quantise_values(
        scale(values.clip(low, high)), scale(low), scale(high), COLOUR_LEVEL_COUNTS["measure"]
    )
    scale_fields = {"ends": [float(low), float(high)], "log": is_log}
    return {
        "name": name,
        "ramp": "measure",
        "absent": missing_label,
        "codes": pack_integers(codes),
        **scale_fields,
    }


def encode_log_count_colouring(name: str, values: np.ndarray) -> Colouring:
    """Encode log counts. NaN in `values` means that the feature is not detected in the cell."""
    finite_values = values[np.isfinite(values)]
    high = float(np.quantile(finite_values, 0.99)) if len(finite_values) else 1
    codes = pack_integers(
        _quantise_values(values.clip(0, high), 0, high, COLOUR_LEVEL_COUNTS["signal"])
    )
    scale_fields = {"ends": [0, high], "log": False}
    return {
        "name": name,
        "ramp": "signal",
        "absent": "Not detected",
        "codes": codes,
        **scale_fields,
    }


def _is_colourable(column: tuple[str, pd.Series]) -> bool:
    unique_count = column[1].nunique(dropna=False)
    return unique_count > 1 and (unique_count <= MAX_CATEGORIES or not _is_categorical(column[1]))


def _is_categorical(values: pd.Series) -> bool:
    if values.dtype.kind not in "iuf":
        return True
    is_user_integer_column = (
        values.name not in COMPUTED_COLUMNS and (values.dropna() % 1 == 0).all()
    )
    return is_user_integer_column and values.nunique() <= MAX_INTEGER_CATEGORIES


def _encode_categorical_colouring(name: str, values: pd.Series) -> Colouring:
    names = values.cat.categories
    return {
        "name": name,
        "labels": list(to_string_labels(names.to_series())),
        "colours": assign_group_colours(names),
        "absent": "No value",
        "codes": pack_integers(values.cat.codes.to_numpy(int) + 1),
    }


def _quantise_values(values: np.ndarray, low: Any, high: Any, level_count: int) -> np.ndarray:
    fractions = (values - low) / (high - low or 1)
    return np.nan_to_num(1 + np.rint(fractions * (level_count - 1))).astype(int)
