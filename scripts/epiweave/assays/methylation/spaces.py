"""The features of a methylation space."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from epiweave.assays.methylation.calls.store import CallStore
from epiweave.assays.methylation.regions.variable import find_variable_regions
from epiweave.genome.feature_space import FeatureSpace
from epiweave.genome.intervals import name_by_position, tile_genome
from epiweave.io.spaces import read_feature_space
from epiweave.settings import MethylationVariableRegionsSettings


def build_methylation_features(
    store: CallStore,
    space: FeatureSpace,
    intervals: Sequence[Path],
    scan_settings: MethylationVariableRegionsSettings | None,
) -> tuple[str, pd.DataFrame]:
    """Return the feature kind and intervals. Fall back to windows below `min_regions`.

    `intervals` has the file that defines `space`, if one does.
    """
    if scan_settings:
        regions = find_variable_regions(store, scan_settings)
        if len(regions) >= scan_settings["min_regions"]:
            return "variable_regions", name_by_position(regions)
    if scan_settings or space["kind"] == "windows":
        return "windows", name_by_position(tile_genome(store.contigs, space["size"]))
    return space["kind"], read_feature_space(space, intervals[0], store.contigs)
