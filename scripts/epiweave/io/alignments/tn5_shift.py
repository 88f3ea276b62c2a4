"""Detection of the Tn5 shift that a BAM still needs, from its @PG lines and first records."""

import re
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

import pysam

from epiweave.errors import InputError

_HINT = "Set atac.bam.tn5_shifted, or the sample sheet column tn5_shifted, to true or false"
_SHIFT_OPTION = re.compile(r"--shift((?:\s+[-+]?\d+)+)")
# The prefix of the temporary files that deepTools 3 passes to `samtools cat`.
_DEEPTOOLS_FILE_PREFIX = "_deeptools_"
PROBED_READ_COUNT = 1_000


class Shift(NamedTuple):
    """Offsets of the 5' ends of forward and reverse reads."""

    forward: int
    reverse: int


# Tn5 inserts across nine bases; these offsets move each 5' end to their centre.
TN5_SHIFT, NO_SHIFT = Shift(4, -5), Shift(0, 0)


def find_remaining_shift(bam: pysam.AlignmentFile, path: Path, is_shifted: bool | str) -> Shift:
    """Return TN5_SHIFT minus the applied shift. `is_shifted` is a boolean or `auto`.

    May advance `bam` by PROBED_READ_COUNT records.
    """
    if isinstance(is_shifted, bool):
        return NO_SHIFT if is_shifted else TN5_SHIFT
    programs = re.findall(r"(?m)^@PG\t.*", str(bam.header))
    shifts = {_parse_shift(line, path) for line in programs if "alignmentsieve" in line.lower()}
    shifts.discard(NO_SHIFT)
    if len(shifts) > 1:
        raise InputError(path, "the @PG lines record different read shifts", _HINT)
    if not shifts and _has_shifted_reads(bam, programs):
        return NO_SHIFT
    applied = shifts.pop() if shifts else NO_SHIFT
    return Shift(TN5_SHIFT.forward - applied.forward, TN5_SHIFT.reverse - applied.reverse)


def _parse_shift(program: str, path: Path) -> Shift:
    """As in alignmentSieve, `--shift` takes precedence over `--ATACshift`."""
    if not (match := _SHIFT_OPTION.search(program)):
        return TN5_SHIFT if "--ATAC" in program else NO_SHIFT
    offsets = list(map(int, match[1].split()))
    if len(offsets) < 2 or offsets[2:] not in ([], [-offsets[1], -offsets[0]]):
        raise InputError(path, f"a @PG line records the strand-specific {match[0]}", _HINT)
    return Shift(*offsets[:2])


def _has_shifted_reads(bam: pysam.AlignmentFile, programs: list[str]) -> bool:
    """Detect alignmentSieve, which records no options but strips each read that it shifts.

    deepTools 4 writes no @PG line at all. It shortens forward reads by 4 and reverse reads by 5.
    """
    reads = list(takewhile(_is_stripped, islice(bam, PROBED_READ_COUNT)))
    if reads and any(_DEEPTOOLS_FILE_PREFIX in line for line in programs):
        return True
    forward, reverse = (
        [read.reference_length or 0 for read in reads if read.is_reverse == is_reverse]
        for is_reverse in (False, True)
    )
    return bool(forward and reverse) and max(forward) == max(reverse) + 1


def _is_stripped(read: pysam.AlignedSegment) -> bool:
    return read.is_proper_pair and read.query_length == 0 and not read.get_tags()
