"""Reading of per-cell cytosine tables of any layout into integer arrays."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from epiweave.errors import InputError
from epiweave.io.cytosines.detection import detect_cytosine_layout
from epiweave.io.cytosines.layouts import Layout
from epiweave.io.cytosines.parser import ROLES, parse_calls
from epiweave.io.limits import MAX_CONTIGS
from epiweave.io.name_interning import NameTable
from epiweave.io.text import iter_line_chunks


class CytosineBatch(NamedTuple):
    """Cytosine calls with 0-based positions.

    `flanks` encodes the base before the cytosine and the two after it, on the cytosine's strand, as
    base-5 digits. It is None if the file has no context, and `minus` is false if it has no strand.
    """

    contig: np.ndarray
    position: np.ndarray
    methylated: np.ndarray
    covered: np.ndarray
    minus: np.ndarray
    flanks: np.ndarray | None


@dataclass
class CytosineFile:
    """A cytosine table. `contigs` maps contig indices to names, and grows during reading."""

    path: Path
    declared: str | Layout = ""
    contigs: list[str] = field(default_factory=list)

    def iter_batches(self) -> Iterator[CytosineBatch]:
        names = NameTable(self.contigs, self.path, "contigs", MAX_CONTIGS)
        layout, lines_read = None, 0
        for text in iter_line_chunks(self.path):
            text, start = text if text.endswith(b"\n") else text + b"\n", 0
            if layout is None:
                layout, start = detect_cytosine_layout(self.path, text, self.declared)
                lines_read += text.count(b"\n", 0, start if layout else None)
            if layout is not None:
                rows, n_lines = self._parse_chunk(text, start, layout, names, lines_read)
                lines_read += n_lines
                yield rows

    def _parse_chunk(
        self, text: bytes, start: int, layout: Layout, names: NameTable, lines_read: int
    ) -> tuple[CytosineBatch, int]:
        roles = np.array([ROLES.index(role) for role in layout.roles.split()])
        options = (roles, ord(layout.separator), layout.first_position, layout.upstream)
        table, runs, n_lines, error_offset = parse_calls(
            np.frombuffer(text, np.uint8), start, *options
        )
        if error_offset >= 0:
            line = text[error_offset : error_offset + 200].split(b"\n")[0].decode(errors="replace")
            hint = (
                f"Expected columns: {layout.roles.replace(' ', ', ')}, with positions from "
                f"{layout.first_position}. Check `format`, and that the file is not truncated"
            )
            location = f"{self.path}, line {lines_read + n_lines + 1}"
            raise InputError(location, f"{line!r} is not a valid cytosine call", hint)
        position, methylated, covered, minus, flanks = table
        contig_indices = names.index_names(text, runs[:, :3])
        contig = np.repeat(contig_indices, np.diff(runs[:, 3], append=len(position)))
        context_flanks = flanks if "context" in layout.roles else None
        return CytosineBatch(
            contig, position, methylated, covered, minus > 0, context_flanks
        ), n_lines
