"""Reading and writing of BED files, and reading of contig sizes."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from epiweave.errors import InputError
from epiweave.genome.contigs import Contigs
from epiweave.genome.intervals import COORDINATES
from epiweave.io.limits import MAX_CONTIG_LENGTH, MAX_GENOME_LENGTH, require_within_limit
from epiweave.io.text import iter_data_lines

_STRANDS = {"+", "-"}
# Excludes values such as 12.000, whose dot may be a thousands separator.
_INTEGER = re.compile(r"(?![0-9]{1,3}\.000$)[0-9]{1,18}(\.0+)?")
_R_SCIENTIFIC_NOTATION = re.compile(r"[1-9](\.[0-9]+)?e\+0[0-9]")
_CHROMOSOME = re.compile(r"chr([0-9]+|[XYM])|[0-9]{1,2}")
_SEPARATOR = re.compile(r'\s*(?:"[^"]*"|[^\s;,]*) *([;,])')


def read_bed(path: Path) -> pd.DataFrame:
    """Read coordinates, `name` and `strand`. The last two are empty if the file lacks them."""
    rows = []
    for location, chrom, (start, end), extra_fields in _iter_records(path, 2, "contig, start, end"):
        if end < start:
            raise InputError(location, "end is less than start", "Swap the start and end columns")
        name = extra_fields[0] if extra_fields and extra_fields[0] not in {*_STRANDS, "."} else ""
        strand = next((field for field in extra_fields[:3] if field in _STRANDS), "")
        rows.append((chrom, start, max(end, start + 1), name, strand))
    return pd.DataFrame(rows, columns=[*COORDINATES, "name", "strand"])


def read_contig_sizes(path: Path) -> Contigs:
    """Read a chrom.sizes or .fai file."""
    lengths: dict[str, int] = {}
    for location, name, (length,), extra_fields in _iter_records(path, 1, "contig, length"):
        if (
            extra_fields
            and extra_fields[0].isdigit()
            and not (extra_fields[2:] and "".join(extra_fields[:3]).isdigit())
        ):
            raise InputError(
                location,
                "expected contig sizes, got a BED record",
                "Provide the columns contig, length",
            )
        if lengths.setdefault(name, length) != length or length == 0:
            cause = f"contig {name!r} has conflicting lengths, or length 0"
            raise InputError(location, cause, "List each contig once, with a positive length")
    require_within_limit(sum(lengths.values()), MAX_GENOME_LENGTH, "bases in a genome", path)
    return Contigs.from_lengths(lengths)


def write_bed(intervals: pd.DataFrame, path: Path, extra_columns: list[str]) -> None:
    table = intervals[COORDINATES].assign(name=intervals.index).join(intervals[extra_columns])
    table.to_csv(path, sep="\t", header=False, index=False, float_format="%.4g")


def _iter_records(
    path: Path, n_numeric_fields: int, column_names: str
) -> Iterator[tuple[str, str, list[int], list[str]]]:
    """Yield each record's location, name, integer fields and remaining fields.

    Non-numeric title and header lines before the first record are skipped.
    """
    has_records = False
    for line_number, line in iter_data_lines(path):
        fields = [field.strip().strip('"') for field in _split_fields(line)]
        location, numeric_fields = f"{path}, line {line_number}", fields[1 : n_numeric_fields + 1]
        if (
            len(numeric_fields) == n_numeric_fields
            and fields[0]
            and all(map(_is_position, numeric_fields))
        ):
            values = [int(float(number)) for number in numeric_fields]
            require_within_limit(max(values), MAX_CONTIG_LENGTH, "bases in a contig", location)
            has_records = True
            yield location, fields[0], values, fields[n_numeric_fields + 1 :]
        elif has_records or line_number > 100 or _is_record_like(fields[0], numeric_fields):
            raise InputError(
                location, f"cannot read {line[:120]!r}", f"Provide the columns {column_names}"
            )
    if not has_records:
        raise InputError(path, "the file has no records", f"Provide the columns {column_names}")


def _is_record_like(name: str, numeric_fields: list[str]) -> bool:
    has_digits = any(number.lstrip("-")[:1].isdigit() for number in numeric_fields)
    return has_digits or bool(_CHROMOSOME.fullmatch(name))


def _is_position(text: str) -> bool:
    """Accept integers, and R's 1e+05 notation where it is shorter than the integer.

    R writes that notation only when it is exact. Any other exponent implies lost digits.
    """
    if _R_SCIENTIFIC_NOTATION.fullmatch(text):
        return len(text) < len(str(int(float(text))))
    return bool(_INTEGER.fullmatch(text))


def _split_fields(line: str) -> list[str]:
    """Split on the delimiter that follows the contig: later fields may contain commas."""
    if "\t" in line:
        return line.split("\t")
    if match := _SEPARATOR.match(line):
        return next(csv.reader([line[: csv.field_size_limit()]], delimiter=match[1]))
    return line.split()
