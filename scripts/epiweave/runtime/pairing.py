"""Detection of samples whose cells are measured in several assays."""

from itertools import combinations
from pathlib import Path

from epiweave.assays.registry import ASSAYS
from epiweave.runtime.sample_sheet import Sample

# A sample's first assay in this order provides the cell names.
ASSAY_PRIORITY = sorted(ASSAYS, key=lambda name: ASSAYS[name].pairing_rank)


def find_paired_assays(samples: list[Sample]) -> list[str]:
    """Return the combination of assays that pairs the most sample sheet rows."""
    candidates = [
        list(combination)
        for size in range(2, len(ASSAYS) + 1)
        for combination in combinations(ASSAY_PRIORITY, size)
    ]
    best = max(
        candidates, key=lambda assays: len(assays) * len(find_paired_samples(samples, assays))
    )
    return best if find_paired_samples(samples, best) else []


def find_paired_samples(samples: list[Sample], assays: list[str]) -> list[str]:
    rows = {(sample.name, sample.assay) for sample in samples}
    names = dict.fromkeys(sample.name for sample in samples)
    return [name for name in names if assays and all((name, assay) in rows for assay in assays)]


def get_translation_paths(samples: list[Sample], assay: str) -> dict[str, Path]:
    """Return the barcode translation table per sample. The primary assay's is the default."""
    ordered = sorted(samples, key=lambda sample: ASSAY_PRIORITY.index(sample.assay), reverse=True)
    primary_samples = {sample.name: sample for sample in ordered}
    tables = {
        sample.name: sample.translation or primary_samples[sample.name].translation
        for sample in samples
        if sample.assay == assay and sample is not primary_samples[sample.name]
    }
    return {name: table for name, table in tables.items() if table}
