"""Detecting sample sheet rows that name the same input, without reading the data."""

import filecmp
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import combinations

from epiweave.errors import InputError
from epiweave.runtime.sample_sheet import Sample

_TAIL_BYTES = 4096


def require_distinct_inputs(samples: list[Sample]) -> None:
    """Rows that each select some cells of a file are checked later, in `gather_cells`."""
    for first, second in _find_candidate_pairs(samples):
        if _select_different_cells(first, second):
            continue
        if first.path.samefile(second.path) or filecmp.cmp(first.path, second.path, shallow=False):
            cause = (
                f"samples {first.name!r} ({first.path}) and {second.name!r} ({second.path}) "
                f"have the same {first.assay} input, so its cells would be counted twice"
            )
            hint = "Correct a path, remove a row, or give both rows disjoint `barcodes` lists"
            raise InputError(f"{first.location} and {second.location}", cause, hint)


def find_shared_inputs(samples: list[Sample]) -> list[list[str]]:
    """Return the names of the samples that read one file or directory, per input."""
    return [[sample.name for sample in group] for group in _group_by(samples, _get_inode)]


def _find_candidate_pairs(samples: list[Sample]) -> Iterator[tuple[Sample, Sample]]:
    """Only files of equal size are opened, and only those with equal tails are paired."""
    for group in _group_by(samples, _get_inode):
        yield from combinations(group, 2)
    files = [sample for sample in samples if sample.path.is_file() and _get_size(sample)]
    for same_size in _group_by(files, _get_size):
        for group in _group_by(same_size, _read_tail):
            yield from combinations(group, 2)


def _select_different_cells(first: Sample, second: Sample) -> bool:
    if first.barcodes and second.barcodes:
        return not first.barcodes.samefile(second.barcodes)
    options = ("barcode_tag", "barcode_regex")
    return any(first.overrides.get(name) != second.overrides.get(name) for name in options)


def _group_by(
    samples: Iterable[Sample], get_key: Callable[[Sample], Hashable]
) -> list[list[Sample]]:
    """Return the groups of two or more samples of one assay with the same key."""
    groups = defaultdict(list)
    for sample in samples:
        if sample.path.exists():  # the demo's inputs are simulated by a rule
            groups[sample.assay, get_key(sample)].append(sample)
    return [group for group in groups.values() if len(group) > 1]


def _get_inode(sample: Sample) -> tuple[int, int]:
    status = sample.path.stat()
    return status.st_dev, status.st_ino


def _get_size(sample: Sample) -> int:
    return sample.path.stat().st_size


def _read_tail(sample: Sample) -> bytes:
    with open(sample.path, "rb") as file:
        file.seek(max(_get_size(sample) - _TAIL_BYTES, 0))
        return file.read()
