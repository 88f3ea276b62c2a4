"""Enriched region calling with MACS3, and summit detection within the regions."""

import os

import numpy as np
import pandas as pd

from epiweave.genome.contigs import Contigs
from epiweave.numerics.kernels import compile_kernel

EXTENSION = 200
LOCAL_BACKGROUND = 10_000
# MACS3 has a per-contig overhead, so consecutive small contigs are concatenated into segments of
# about this length.
SEGMENT_BASES = 50_000_000
SUMMIT_STEP = 10
# MACS3 treats a fragment's two ends as independent, so without this minimum two fragments would be
# significant in a small group.
MIN_PILEUP = 5


def call_enriched_regions(
    insertions: np.ndarray, contigs: Contigs, *, q_value: float, local_background: bool
) -> pd.DataFrame:
    """Return `start`, `end` and `score` (-log10 p) of regions enriched in `insertions`.

    `insertions` must be sorted. All coordinates are on the genome axis.

    Equivalent to `macs3 callpeak --nomodel --shift -100 --extsize 200 --keep-dup all --max-gap 30`,
    with the total contig length as `-g`.
    """
    os.environ["MACS3_NUM_THREADS"] = "1"  # parallelism is over cell groups
    from MACS3.Signal.CallPeakUnit import CallerFromAlignments

    caller = CallerFromAlignments(
        _build_macs_track(insertions, contigs),
        None,
        d=EXTENSION,
        end_shift=-EXTENSION // 2,
        ctrl_d_s=[LOCAL_BACKGROUND] if local_background else [],
        ctrl_scaling_factor_s=[EXTENSION / LOCAL_BACKGROUND] if local_background else [],
        lambda_bg=EXTENSION * len(insertions) / contigs.lengths.sum(),
    )
    macs_peaks = caller.call_peaks(["q"], [-np.log10(q_value)], min_length=EXTENSION, max_gap=30)
    caller.destroy()
    rows = [
        (int(origin) + peak["start"], int(origin) + peak["end"], peak["pscore"])
        for origin in macs_peaks.get_chr_names()
        for peak in macs_peaks.get_data_from_chrom(origin)
        if peak["pileup"] >= MIN_PILEUP
    ]
    dtypes = {"start": np.int64, "end": np.int64, "score": np.float32}
    return pd.DataFrame(sorted(rows), columns=list(dtypes)).astype(dtypes)


def find_summits(regions: pd.DataFrame, insertions: np.ndarray) -> pd.DataFrame:
    """Find the local maxima of the smoothed insertion counts in each region.

    A summit's score is its region's score scaled by its relative height. MACS3's `--call-summits`
    takes ten times as long as calling the regions.
    """
    starts, ends = regions["start"].to_numpy(), regions["end"].to_numpy()
    first_insertions = np.searchsorted(insertions, starts - EXTENSION)
    summit, region, height = _find_local_maxima(insertions, starts, ends, first_insertions)
    relative_height = height / pd.Series(height).groupby(region).transform("max").to_numpy()
    return pd.DataFrame(
        {"summit": summit, "score": regions["score"].to_numpy()[region] * relative_height}
    )


def _build_macs_track(insertions: np.ndarray, contigs: Contigs) -> object:
    """Build a MACS3 track of genome axis segments, each named by its start offset."""
    from MACS3.Signal.FixWidthTrack import FWTrack

    _, first_contigs = np.unique(contigs.offsets[:-1] // SEGMENT_BASES, return_index=True)
    # MACS3 positions are 32-bit, so each long contig starts a new segment.
    origins = contigs.offsets[
        np.union1d(first_contigs, np.flatnonzero(contigs.lengths > SEGMENT_BASES))
    ]
    segments = np.split(insertions, np.searchsorted(insertions, origins[1:]))
    track = FWTrack(fw=1)
    for origin, segment in zip(origins, segments, strict=True):
        if len(segment):
            positions = (segment - origin).astype(np.int32)
            track.add_loc_arrays(b"%d" % origin, positions, positions[:0])
    track.finalize()
    return track


@compile_kernel
def _find_local_maxima(
    insertions: np.ndarray, starts: np.ndarray, ends: np.ndarray, first_insertions: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    radius = EXTENSION // SUMMIT_STEP
    max_summit_count = ((ends - starts) // SUMMIT_STEP + 1).sum()
    summits, regions, heights = (
        np.empty(max_summit_count, np.int64),
        np.empty(max_summit_count, np.int64),
        np.empty(max_summit_count),
    )
    summit_count = 0
    for region in range(len(starts)):
        n_steps, origin = (ends[region] - starts[region]) // SUMMIT_STEP, starts[region] - EXTENSION
        binned, insertion_index = np.zeros(n_steps + 2 * radius), first_insertions[region]
        while (
            insertion_index < len(insertions)
            and insertions[insertion_index] < origin + len(binned) * SUMMIT_STEP
        ):
            binned[(insertions[insertion_index] - origin) // SUMMIT_STEP] += 1
            insertion_index += 1
        smoothed = np.zeros(n_steps + 2)
        for step in range(n_steps):
            for offset in range(1 - radius, radius):
                smoothed[step + 1] += binned[step + radius + offset] * (radius - abs(offset))
        for step in range(n_steps):
            if smoothed[step] < smoothed[step + 1] >= smoothed[step + 2]:
                summits[summit_count] = starts[region] + step * SUMMIT_STEP + SUMMIT_STEP // 2
                regions[summit_count], heights[summit_count] = region, smoothed[step + 1]
                summit_count += 1
    return summits[:summit_count], regions[:summit_count], heights[:summit_count]
