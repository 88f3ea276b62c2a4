"""Detection of a cytosine table's layout from its header, track line or first rows."""

import io
import re
from itertools import islice
from pathlib import Path

from epiweave.errors import InputError
from epiweave.io.cytosines.layouts import KNOWN_FORMATS, Layout, SampleRows
from epiweave.io.input_formats import strip_compression_suffix

DETECTION_ROW_COUNT = 100
_NUMBER = re.compile(r"(?a)(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_PREAMBLE = re.compile(rb"((#|track\b|browser\b)[^\r\n]*\r*\n|[\s,;]*\n)*+")
_METHYLDACKEL_TRACK = re.compile(
    rb'track\b.*?( logit transformed)? methylation (fractions|counts)"'
)
_SCNMT_ROLES = {
    "chr": "chrom",
    "pos": "position",
    "met_reads": "methylated",
    "nonmet_reads": "unmethylated",
    "rate": "fraction",
}


def detect_cytosine_layout(
    path: Path, text: bytes, declared: str | Layout
) -> tuple[Layout | None, int]:
    """Return the layout of a file that starts with `text`, and its first row's byte offset.

    The layout is None if `text` has no rows.
    """
    start = _PREAMBLE.match(text).end()  # type: ignore[union-attr]
    preamble = text[:start]
    (stream := io.BytesIO(text)).seek(start)
    content_lines = (
        line for line in stream if line.strip(b" \t\r\n,;") and not line.startswith(b"#")
    )
    lines = [line.decode(errors="replace") for line in islice(content_lines, DETECTION_ROW_COUNT)]
    separator = declared.separator if isinstance(declared, Layout) else _detect_separator(lines[:2])
    rows = [line.rstrip().rstrip(separator).split(separator) for line in lines]
    header: list[str] = []
    if rows and len(rows[0]) > 1 and not any(map(_NUMBER.fullmatch, rows[0])):
        header, start = rows.pop(0), text.index(b"\n", start) + 1
    if re.search(rb"\r[^\r\n]", text[: start + 10_000]):
        raise InputError(
            path, "CR line endings are not supported", "Save the file with LF or CRLF line endings"
        )
    if not rows:
        return None, start
    if isinstance(declared, Layout):
        return declared, start
    explicit_layout = _detect_from_header(header, text) if declared in ("", "scnmt") else None
    explicit_layout = explicit_layout or _detect_from_track_line(path, preamble)
    if declared in ("", "bismark_cov") and strip_compression_suffix(path).endswith(".zero.cov"):
        declared = "methyldackel"  # Bismark's --zero_based writes that layout
    layout = explicit_layout or _detect_from_rows(path, rows, declared, b"track" in preamble)
    return layout._replace(separator=separator), start


def _detect_separator(lines: list[str]) -> str:
    return next((separator for separator in "\t;, " if separator in "".join(lines)), "\t")


def _detect_from_header(header: list[str], text: bytes) -> Layout | None:
    """Detect an scNMT table by its column names. Its `rate` is a fraction or a percentage."""
    roles = [_SCNMT_ROLES.get(name.strip('"').lower(), "-") for name in header]
    if {"chrom", "position", "methylated", "unmethylated"} <= set(roles):
        return Layout(" ".join(roles).replace("fraction", "-"), 1)
    if roles == ["chrom", "position", "fraction"]:
        above_one = re.search(rb"(?m)[\t;, ]([1-9]\d+|[2-9])(\.\d*)?\r?$", text)
        return Layout(f"chrom position {'percent' if above_one else 'fraction'}", 1)
    return None


def _detect_from_track_line(path: Path, preamble: bytes) -> Layout | None:
    """Detect MethylDackel's four-column fractions, which only the track line identifies."""
    if not (track := _METHYLDACKEL_TRACK.search(preamble)):
        return None
    if track[1] or track[2] == b"counts":
        cause = f"it contains {'logits' if track[1] else 'read depths'}, not methylation levels"
        raise InputError(path, cause, "Run MethylDackel extract without --counts or --logit")
    return Layout("chrom position - fraction", 0)


def _detect_from_rows(path: Path, rows: SampleRows, declared: str, has_track: bool) -> Layout:
    # Ignore rows with different column types: the parser reports them with their line number.
    signature = " ".join("n" if _NUMBER.fullmatch(field) else field for field in rows[0][1:])
    is_numeric = _mark_numeric_columns(rows[0])
    consistent_rows = [row for row in rows if _mark_numeric_columns(row) == is_numeric]
    matching_formats = {
        candidate.layout: candidate.name
        for candidate in reversed(KNOWN_FORMATS)
        if declared in ("", candidate.name)
        and re.fullmatch(candidate.signature, signature)
        and candidate.matches(consistent_rows)
        if declared or not (has_track and candidate.layout.first_position)  # bedGraph is 0-based
    }
    if len(matching_formats) == 1:
        return next(iter(matching_formats))
    line = "\t".join(rows[0])[:120]
    if matching_formats:
        cause = f"{line!r} matches both {' and '.join(sorted(matching_formats.values()))}"
        hint = "Set `format` in the sample sheet: bismark_cov is 1-based, methyldackel 0-based"
        raise InputError(path, cause, hint)
    cause = f"the rows starting at {line!r} do not all match {declared or 'any known format'}"
    hint = "Correct `format` in the sample sheet, or use `custom` and set methylation.custom"
    raise InputError(path, cause, hint)


def _mark_numeric_columns(row: list[str]) -> list[bool]:
    return [bool(_NUMBER.fullmatch(field)) for field in row[1:]]
