"""Reading of motif matrices from the JASPAR database and JASPAR, MEME or HOMER files.

Biopython's readers are not used: they silently accept short rows and truncated motifs.
"""

import re
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from epiweave.errors import InputError
from epiweave.io.input_formats import strip_compression_suffix
from epiweave.io.limits import MAX_MOTIF_LINES, require_within_limit
from epiweave.io.text import iter_data_lines

JASPAR_RELEASE = "JASPAR2024"
MOTIF_WIDTHS = range(3, 101)
_MOTIF_FORMAT_HINT = (
    "Provide DNA motifs as counts or probabilities, in the JASPAR, MEME or HOMER format"
)
_BASE_LABEL = re.compile(r"([ACGT])\b[\s:|]*", re.IGNORECASE)
_MEME_MATRIX = "letter-probability"
# MEME writes statistics after the names. Before 4.12, the only name is the program's.
_AFTER_MEME_NAMES = re.compile(r"\s(MEME\s+)?width\s*=.*")
_NON_MATRIX_LINE = re.compile(r"[A-Za-z]|--|\*")
_NUMBER = re.compile(r"([0-9]{1,15}(\.[0-9]*)?|\.[0-9]+)([eE](-[0-9]+|\+?0*[0-9]))?")

Line = tuple[int, str]


class Motif(NamedTuple):
    """A motif. `probabilities` has one row per position, and the columns A, C, G and T."""

    name: str
    factor: str
    probabilities: np.ndarray


def load_jaspar_motifs(taxon: str) -> list[Motif]:
    from pyjaspar import jaspardb

    database = jaspardb(release=JASPAR_RELEASE)
    with closing(database.conn):
        records = database.fetch_motifs(collection="CORE", tax_group=taxon)
    return [
        Motif(
            record.matrix_id,
            record.name,
            _normalise_rows(np.array([record.counts[base] for base in "ACGT"]).T),
        )
        for record in records
    ]


def read_motifs(path: Path) -> list[Motif]:
    # Concatenated files may each start with a byte order mark.
    raw_lines = islice(iter_data_lines(path), MAX_MOTIF_LINES + 1)
    lines = [(line_number, line.lstrip("\ufeff").strip()) for line_number, line in raw_lines]
    require_within_limit(len(lines), MAX_MOTIF_LINES, "lines of motifs", path)
    if not (lines := [line for line in lines if line[1]]):
        raise InputError(path, "the file has no motifs", _MOTIF_FORMAT_HINT)
    if any(line.startswith(("MOTIF", "MEME version")) for _, line in lines):
        return _parse_meme_motifs(path, lines)
    if not lines[0][1].startswith(">"):  # one matrix without a header, as in a .pfm file
        lines.insert(0, (lines[0][0], f">{Path(strip_compression_suffix(path)).stem}"))
    return [_parse_jaspar_or_homer_motif(path, *record) for record in _split_records(lines, ">")]


def _parse_meme_motifs(path: Path, lines: list[Line]) -> list[Motif]:
    is_named = False
    for line_number, line in lines:
        if line.startswith(">") or (line.startswith(_MEME_MATRIX) and not is_named):
            cause = "a motif in a MEME file has no MOTIF line"
            raise InputError(
                f"{path}, line {line_number}", cause, "Use a separate file for each format"
            )
        is_named = line.startswith("MOTIF") or (is_named and not line.startswith(_MEME_MATRIX))
    if not (
        motifs := [_parse_meme_motif(path, *record) for record in _split_records(lines, "MOTIF")]
    ):
        raise InputError(path, "the file has no motifs", _MOTIF_FORMAT_HINT)
    return motifs


def _split_records(lines: list[Line], prefix: str) -> Iterator[tuple[Line, list[Line]]]:
    """Yield each header line without `prefix`, and the lines of its record."""
    starts = [index for index, (_, line) in enumerate(lines) if line.startswith(prefix)]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        line_number, header = lines[start]
        yield (line_number, header.removeprefix(prefix)), lines[start + 1 : end]


def _parse_meme_motif(path: Path, header: Line, body: list[Line]) -> Motif:
    location = f"{path}, line {header[0]}"
    start = next(
        (index for index, (_, line) in enumerate(body) if line.startswith(_MEME_MATRIX)), None
    )
    if start is None:
        raise InputError(location, "the motif has no letter-probability matrix", _MOTIF_FORMAT_HINT)
    matrix_lines = body[start + 1 :]
    end = next(
        (index for index, (_, line) in enumerate(matrix_lines) if _NON_MATRIX_LINE.match(line)),
        None,
    )
    rows = [_parse_matrix_row(path, line) for line in matrix_lines[:end]]
    width_match = re.search(r"\bw\s*=\s*(\d{1,9})", body[start][1])
    if width_match and int(width_match[1]) != len(rows):
        raise InputError(
            location,
            f"the motif has {len(rows)} rows, but declares w= {width_match[1]}",
            _MOTIF_FORMAT_HINT,
        )
    return _build_motif(location, _AFTER_MEME_NAMES.sub("", header[1]).split()[:2], rows)


def _parse_jaspar_or_homer_motif(path: Path, header: Line, body: list[Line]) -> Motif:
    """Parse JASPAR (one row per base) or HOMER (one row per position, with a threshold)."""
    location, fields = f"{path}, line {header[0]}", header[1].split()
    homer_name = _parse_homer_name(header[1])
    labels = [_BASE_LABEL.match(line) for _, line in body]
    rows = [
        _parse_matrix_row(path, (line_number, line[label.end() if label else 0 :]))
        for (line_number, line), label in zip(body, labels, strict=True)
    ]
    if not any(labels) and (len(rows) != 4 or (homer_name and len(rows[0]) == 4)):
        return _build_motif(location, [homer_name] if homer_name else fields[:2], rows)
    bases = [label[1].upper() for label in labels if label] if any(labels) else list("ACGT")
    if len(rows) != 4 or sorted(bases) != list("ACGT") or len(set(map(len, rows))) > 1:
        cause = "the motif requires one row each for A, C, G and T, of equal length"
        raise InputError(location, cause, _MOTIF_FORMAT_HINT)
    return _build_motif(location, fields[:2], np.array(rows)[np.argsort(bases)].T.tolist())


def _parse_homer_name(header: str) -> str | None:
    """Return a HOMER header's motif name, or None for another format.

    In a tab-separated header, the consensus may be blank and the name may contain spaces.
    """
    for fields in (header.split("\t"), header.split()):
        if len(fields) > 2 and _NUMBER.fullmatch(fields[2].strip().lstrip("-")):
            return fields[1].strip()
    return None


def _parse_matrix_row(path: Path, line: Line) -> list[float]:
    if line[1].count("[") != line[1].count("]"):
        raise InputError(
            f"{path}, line {line[0]}", "the row has unbalanced brackets", _MOTIF_FORMAT_HINT
        )
    fields = re.sub(r"[\[\]]", " ", line[1]).split()
    for field in fields:
        if not _NUMBER.fullmatch(field):
            cause = f"{field[:40]!r} is not a count or a probability"
            raise InputError(f"{path}, line {line[0]}", cause, _MOTIF_FORMAT_HINT)
    return list(map(float, fields))


def _build_motif(location: str, names: list[str], rows: list[list[float]]) -> Motif:
    if not names:
        raise InputError(location, "the motif has no name", _MOTIF_FORMAT_HINT)
    for position, row in enumerate(rows, 1):
        if len(row) != 4 or not any(row):
            defect = "only zeros" if len(row) == 4 else f"{len(row)} values, not 4"
            raise InputError(
                location, f"position {position} of the motif has {defect}", _MOTIF_FORMAT_HINT
            )
    if len(rows) not in MOTIF_WIDTHS:
        cause = f"motif has {len(rows)} positions, not {MOTIF_WIDTHS[0]} to {MOTIF_WIDTHS[-1]}"
        raise InputError(location, cause, _MOTIF_FORMAT_HINT)
    return Motif(
        names[0],
        _parse_factor_name(names[-1].removeprefix(f"{names[0]}.")),
        _normalise_rows(np.array(rows)),
    )


def _parse_factor_name(name: str) -> str:
    """Extract the transcription factor from a motif name.

    HOMER writes Gata1(Zf)/K562/Homer or 1-GATA,BestGuess:Gata1(Zf); HOCOMOCO GATA1_HUMAN.H11.
    """
    best_guess = name.rpartition("BestGuess:")[2].lstrip("(")
    return re.split(r"[()/]|_HUMAN|_MOUSE|\.H1\d", best_guess)[0] or name


def _normalise_rows(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(axis=1, keepdims=True)
