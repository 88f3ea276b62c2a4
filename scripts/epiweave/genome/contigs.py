"""Contigs, reconciliation of their naming conventions, and the genome axis."""

import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from epiweave.errors import InputError, format_examples

log = logging.getLogger(__name__)

MITOCHONDRION = "mt"
# Contigs are concatenated on one genome axis with this gap, which avoids per-contig loops.
CONTIG_GAP = 1_000
_SYNONYMS = {
    **{f"nc_{n:06}": name for n, name in enumerate([*map(str, range(1, 23)), "x", "y"], 1)},
    **{f"nc_{n:06}": name for n, name in enumerate([*map(str, range(1, 20)), "x", "y"], 67)},
    **dict.fromkeys(
        ["m", "mito", "mtdna", "mitochondrion_genome", "nc_012920", "nc_005089"], MITOCHONDRION
    ),
}


def normalise_contig_name(name: str) -> str:
    """Return the canonical name: '1' for chr1, 1 and NC_000001.11; 'mt' for chrM and MT."""
    unprefixed = name.lower().removeprefix("chr")
    return _SYNONYMS.get(
        unprefixed.split(".")[0] if unprefixed.startswith("nc_") else unprefixed, unprefixed
    )


def build_natural_sort_key(name: str) -> list[str]:
    return [token.zfill(20) if token.isdigit() else token for token in re.split(r"(\d+)", name)]


@dataclass(frozen=True)
class Contigs:
    names: list[str]
    lengths: np.ndarray

    @classmethod
    def from_lengths(cls, lengths: Mapping[str, int]) -> Contigs:
        return cls(list(lengths), np.array(list(lengths.values()), dtype=np.int64))

    @classmethod
    def from_extents(cls, extents: Iterable[tuple[str, int]]) -> Contigs:
        """Infer contigs from (name, end) pairs, for data without a contig sizes file."""
        first_names: dict[str, str] = {}
        lengths: dict[str, int] = {}
        for name, end in extents:
            key = normalise_contig_name(name)
            first_names.setdefault(key, name)
            lengths[key] = max(lengths.get(key, 0), end)
        keys = sorted(lengths, key=build_natural_sort_key)
        return cls.from_lengths({first_names[key]: lengths[key] for key in keys})

    @classmethod
    def from_intervals(cls, *tables: pd.DataFrame) -> Contigs:
        ends = [table.groupby("chrom", observed=True)["end"].max() for table in tables]
        return cls.from_extents(pair for end in ends for pair in end.items())

    @classmethod
    def from_record(cls, record: Mapping[str, np.ndarray]) -> Contigs:
        return cls(list(record["names"]), np.asarray(record["lengths"], dtype=np.int64))

    def to_record(self) -> dict[str, np.ndarray]:
        return {"names": np.array(self.names, dtype=object), "lengths": self.lengths}

    def items(self) -> Iterable[tuple[str, int]]:
        return zip(self.names, self.lengths.tolist(), strict=True)

    def select_nuclear(self) -> Contigs:
        return self.from_lengths(
            {
                name: length
                for name, length in self.items()
                if normalise_contig_name(name) != MITOCHONDRION
            }
        )

    @cached_property
    def offsets(self) -> np.ndarray:
        """Each contig's start on the genome axis, followed by the length of the axis."""
        return np.concatenate([[0], np.cumsum(self.lengths + CONTIG_GAP)])

    @cached_property
    def _indices(self) -> dict[str, int]:
        by_key = {normalise_contig_name(name): index for index, name in enumerate(self.names)}
        return by_key | {name: index for index, name in enumerate(self.names)}

    def find_indices(self, names: Iterable[str]) -> np.ndarray:
        """Return the contig index of each name under any naming convention, or -1."""
        indices, aliases = [], {}
        for name in names:
            index = self._indices.get(name, self._indices.get(normalise_contig_name(name), -1))
            if index >= 0 and self.names[index] != name:
                aliases[name] = self.names[index]
            indices.append(index)
        if aliases:
            log.info("%d contigs renamed, such as %s to %s", len(aliases), *min(aliases.items()))
        return np.array(indices, dtype=np.int64)

    def find_column_indices(self, chrom: pd.Series) -> np.ndarray:
        names = pd.Categorical(chrom)
        return np.append(self.find_indices(names.categories), -1)[names.codes]

    def require_shared_contig(self, chrom: pd.Series, source: object) -> None:
        """Raise InputError if no feature of `source` is on these contigs."""
        if (self.find_column_indices(chrom) < 0).all():
            data_contigs, source_contigs = (
                format_examples(self.names),
                format_examples(chrom.unique()),
            )
            cause = (
                f"its contigs ({source_contigs}) do not match those of the data ({data_contigs})"
            )
            raise InputError(source, cause, "Use a file for the same assembly")

    def map_to_axis(self, intervals: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Return starts and ends on the genome axis, clipped to the contig.

        An interval outside the genome becomes empty.
        """
        contig = self.find_column_indices(intervals["chrom"])
        offset, length = self.offsets[contig], np.append(self.lengths, 0)[contig]
        start, end = (intervals[side].to_numpy(np.int64) for side in ("start", "end"))
        return offset + np.clip(start, 0, length), offset + np.clip(end, 0, length)

    def map_from_axis(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Convert genome axis positions to contig indices and positions within the contigs."""
        contig = np.searchsorted(self.offsets, positions, side="right") - 1
        return contig, positions - self.offsets[contig]

    def build_intervals(
        self, contig: np.ndarray, start: np.ndarray, end: np.ndarray
    ) -> pd.DataFrame:
        chrom = pd.Categorical.from_codes(contig, self.names)
        return pd.DataFrame({"chrom": chrom, "start": start, "end": end})
