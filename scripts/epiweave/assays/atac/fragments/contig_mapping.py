"""Mapping of a sample's contigs to the genome, and detection of an assembly mismatch."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from epiweave.errors import InputError, format_examples
from epiweave.genome.contigs import MITOCHONDRION, Contigs, normalise_contig_name
from epiweave.io.fragments.records import FragmentBatch, FragmentSource
from epiweave.io.limits import MAX_CONTIGS, MAX_GENOME_LENGTH, require_within_limit

# With another assembly of the same species, about 0.3% of fragments lie past a contig's end.
MAX_OUT_OF_BOUNDS_FRACTION = 5e-4
MIN_OUT_OF_BOUNDS_COUNT = 20
CONTIG_END_TOLERANCE = 1_000
UNKNOWN, MITOCHONDRIAL = -1, -2
POSITION_ANOMALIES = [
    "on an unknown contig",
    "past the contig's end",
    "far past the contig's end",
    "clipped",
]
_ASSEMBLY_HINT = "Set genome.sizes to the assembly that the reads were aligned to"


class ContigOffsets(NamedTuple):
    """Each source contig's length and genome axis offset (or `UNKNOWN`, `MITOCHONDRIAL`)."""

    offsets: np.ndarray
    lengths: np.ndarray


@dataclass
class ContigValidator:
    """Validates a source's batches as they are read, and records the contigs' extents."""

    source: FragmentSource
    sizes: Contigs | None

    def __post_init__(self) -> None:
        self._extents = np.zeros(MAX_CONTIGS, np.int64)
        self._n_checked = 0

    def check_batch(self, batch: FragmentBatch) -> None:
        require_within_limit(len(self.source.contigs), MAX_CONTIGS, "contigs", self.source.path)
        if self.sizes is None:
            np.maximum.at(self._extents, batch.contig, np.maximum(batch.end, batch.start + 1))
        elif self._n_checked < len(self.source.declared_lengths):
            self._n_checked = len(self.source.declared_lengths)
            self._require_declared_lengths(self.sizes.select_nuclear())

    def resolve_contigs(self) -> Contigs:
        observed_lengths = dict(zip(self.source.contigs, self._extents.tolist(), strict=False))
        contigs = self.sizes or Contigs.from_extents(
            (observed_lengths | self.source.declared_lengths).items()
        )
        require_within_limit(
            contigs.lengths.sum(), MAX_GENOME_LENGTH, "bases in a genome", self.source.path
        )
        return contigs.select_nuclear()

    def build_contig_offsets(self, contigs: Contigs) -> ContigOffsets:
        contig_indices = contigs.find_indices(self.source.contigs)
        offsets = np.where(contig_indices < 0, UNKNOWN, contigs.offsets[contig_indices])
        offsets[[normalise_contig_name(name) == MITOCHONDRION for name in self.source.contigs]] = (
            MITOCHONDRIAL
        )
        return ContigOffsets(offsets, np.append(contigs.lengths, 0)[contig_indices])

    def require_matching_assembly(
        self, contigs: Contigs, anomaly_counts: Counter[str], n_records: int
    ) -> None:
        unknown_count, _, outside_count, _ = (
            anomaly_counts[anomaly] for anomaly in POSITION_ANOMALIES
        )
        if unknown_count > n_records / 2:
            cause = (
                f"{unknown_count / n_records:.0%} of fragments are on contigs not in the genome. "
                f"The file has {format_examples(self.source.contigs)}; "
                f"the genome has {format_examples(contigs.names)}"
            )
            raise InputError(self.source.path, cause, _ASSEMBLY_HINT)
        if (
            outside_count >= min(MIN_OUT_OF_BOUNDS_COUNT, n_records / 2)
            and outside_count > MAX_OUT_OF_BOUNDS_FRACTION * n_records
        ):
            cause = (
                f"assembly mismatch: {outside_count:,} fragments lie far past their contig's end"
            )
            raise InputError(self.source.path, cause, _ASSEMBLY_HINT)

    def _require_declared_lengths(self, sizes: Contigs) -> None:
        declared_lengths = self.source.declared_lengths
        for (name, length), index in zip(
            declared_lengths.items(), sizes.find_indices(declared_lengths), strict=True
        ):
            if index >= 0 and sizes.lengths[index] != length:
                cause = (
                    f"assembly mismatch: {name} has {length:,} bases in the file "
                    f"and {sizes.lengths[index]:,} in the genome"
                )
                raise InputError(self.source.path, cause, _ASSEMBLY_HINT)
