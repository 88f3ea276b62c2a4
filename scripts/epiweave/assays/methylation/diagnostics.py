"""Warnings about the feature space and TSS profiles of a methylation result."""

from collections.abc import Iterator

from anndata import AnnData

from epiweave.assays.protocol import StepRecords
from epiweave.qc.cell_calling import list_sample_records

# In vertebrates, methylation at a TSS is at most about half of the level 2 kb away.
MAX_TSS_LEVEL_RATIO = 0.9


def generate_methylation_warnings(data: AnnData, steps: StepRecords) -> Iterator[str]:
    count_settings = steps["count"]
    if count_settings["counted"] != count_settings["space"]["kind"]:
        yield (
            "Too few variably methylated regions were detected, so windows were used instead. "
            "methylation.variable_regions.min_regions sets the minimum."
        )
    elif (
        count_settings["counted"] == "variable_regions"
        and count_settings["space"]["context"] == "CH"
    ):
        yield "CH methylation varies over large domains: add windows to methylation.spaces."
    for sample in list_sample_records(data):
        curve = sample["curves"].get("tss_level")
        if curve is not None and steps["qc"]["samples"][sample["name"]]["call_cells"][
            "context"
        ] in ("CG", "WCG"):
            tss_distance, level = curve.iloc[:, 0].abs(), curve.iloc[:, 1]
            if (
                level[tss_distance < 300].mean()
                > MAX_TSS_LEVEL_RATIO * level[tss_distance > 1_500].mean()
            ):
                yield (
                    f"In sample {sample['name']}, methylation does not dip at TSSs. "
                    "Check methylation.context, and that genome.genes is for this assembly."
                )
