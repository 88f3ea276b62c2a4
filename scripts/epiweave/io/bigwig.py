"""Reading and writing of bigWig tracks."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyBigWig

from epiweave.genome.contigs import Contigs
from epiweave.numerics.parallel import split_into_blocks


class Track(NamedTuple):
    """Sorted, non-overlapping intervals with values. `contig` holds contig indices."""

    contig: np.ndarray
    start: np.ndarray
    end: np.ndarray
    value: np.ndarray


def build_track_path(directory: Path, cluster: str) -> Path:
    return directory / f"cluster_{cluster}.bw"


def write_bigwig(track: Track, contigs: Contigs, path: Path) -> None:
    names = np.array(contigs.names, dtype=object)
    with pyBigWig.open(str(path), "w") as file:
        file.addHeader(list(contigs.items()))
        for rows in split_into_blocks(len(track.contig), 1 << 18):
            contig, start, end, value = (column[rows] for column in track)
            file.addEntries(names[contig].tolist(), start, ends=end, values=value)


def read_bigwig_contigs(path: Path) -> Contigs:
    with pyBigWig.open(str(path.absolute())) as file:
        return Contigs.from_lengths(file.chroms())


def read_bin_means(path: Path, chrom: str, edges: np.ndarray) -> np.ndarray:
    """Return the mean signal of each bin between `edges`. Bases without a value count as 0."""
    with pyBigWig.open(str(path.absolute())) as file:
        intervals = file.intervals(chrom, int(edges[0]), int(edges[-1]))
    if not intervals:
        return np.zeros(len(edges) - 1)
    start, end, value = np.array(intervals).T
    areas = value * (end - start)
    cumulative_areas = np.column_stack([areas.cumsum() - areas, areas.cumsum()]).ravel()
    area_at_edges = np.interp(edges, np.column_stack([start, end]).ravel(), cumulative_areas)
    return np.diff(area_at_edges) / np.diff(edges)
