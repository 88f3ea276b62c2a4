"""Parsing of spreadsheet numbers, with either decimal mark and any thousands separator."""

import re
from collections.abc import Iterable

MISSING_VALUES = frozenset(
    ["", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "#N/A", "#DIV/0!", "#VALUE!", "#NUM!"]
)
_AMBIGUOUS = re.compile(r"[-+\N{MINUS SIGN}]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"\d([.,])\d{3}[.,]\d")
_NUMBER_LIKE = re.compile(r"[-+<>~\N{MINUS SIGN}]?[.,]?\d[\d\s.,'\u2019]*%?")
_THOUSANDS_SEPARATOR = re.compile(r"[\s'\u2019.,]")
_PATTERNS = {
    mark: re.compile(
        rf"[-+\N{{MINUS SIGN}}]?(?P<integer>\d*|[1-9]\d{{0,2}}(?:[\s'\u2019{other}]\d{{3}})+)"
        rf"(?P<fraction>[{mark}]\d*)?(?P<exponent>[eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}


def parse_number(text: str, decimal_mark: str) -> float | None:
    """Return None unless `text` is a number with `decimal_mark`."""
    sign = "-" if text.startswith(("-", "\N{MINUS SIGN}")) else ""
    if text.lstrip("+-").lower() == "inf":
        return float(f"{sign}inf")
    if not (match := _PATTERNS[decimal_mark].fullmatch(text)):
        return None
    integer, fraction, exponent = match.groups("")
    if not (integer or fraction[1:]):
        return None
    return float(f"{sign}{_THOUSANDS_SEPARATOR.sub('', integer)}.{fraction[1:]}{exponent}")


def parse_numbers(texts: list[str], file_decimal_mark: str) -> list[float | None]:
    """Parse one column. Text, and a value such as `12.500` that has two readings, give None.

    Such a value is a decimal if its mark is the column's only decimal mark, or the file's where
    the column shows none. It is an integer if another value separates thousands with that mark.
    """
    marks = find_decimal_marks(texts) or {file_decimal_mark}
    separators = {match[1] for match in map(_GROUPED.search, texts) if match} - marks
    return [_parse_in_column(text, marks, separators) for text in texts]


def infer_decimal_mark(texts: Iterable[str], separator: str) -> str:
    """Infer the decimal mark. Without evidence, semicolon separators imply a decimal comma."""
    marks = find_decimal_marks(texts)
    return "," if "," in marks or (separator == ";" and not marks) else "."


def find_decimal_marks(texts: Iterable[str]) -> set[str]:
    """Return the decimal marks that at least one value requires."""
    marks: set[str] = set()
    for text in texts:
        if ("," in text or ("." in text and "." not in marks)) and not _AMBIGUOUS.fullmatch(text):
            valid_marks = [mark for mark in ".," if parse_number(text, mark) is not None]
            marks.update(valid_marks if len(valid_marks) == 1 else [])
    return marks


def is_number_like(text: str) -> bool:
    """Check for a number, including malformed or ambiguous ones: `1.2.3`, `<5`, `12%`."""
    return bool(_NUMBER_LIKE.fullmatch(text)) or parse_number(text, ".") is not None


def has_ambiguous_mark(text: str) -> bool:
    return bool(_AMBIGUOUS.fullmatch(text))


def format_number(number: float) -> str:
    """Format a number as a label: an integer has no `.0`."""
    return f"{number:.15g}"


def _parse_in_column(text: str, marks: set[str], separators: set[str]) -> float | None:
    if has_ambiguous_mark(text):
        if text[-4] in separators:
            return parse_number(text.replace(text[-4], ""), ".")
        return parse_number(text, text[-4]) if marks == {text[-4]} else None
    number = parse_number(text, ".")
    return parse_number(text, ",") if number is None else number
