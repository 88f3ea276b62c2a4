"""The result type of all clustering methods."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Partition:
    """Zero-based `labels`, with -1 for outliers, and optional method-specific fields.

    `runs` is runs x cells, and `resolutions` is cells x resolutions.
    """

    labels: np.ndarray
    confidence: np.ndarray | None = None
    runs: np.ndarray | None = None
    resolutions: np.ndarray | None = None
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
