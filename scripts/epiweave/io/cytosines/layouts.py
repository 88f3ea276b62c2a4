"""Column layouts of per-cell cytosine tables: known formats and custom layouts."""

from collections.abc import Callable
from typing import NamedTuple, cast

from epiweave.errors import InputError
from epiweave.settings import MethylationCustomSettings

# The first rows of a file, split into their fields.
SampleRows = list[list[str]]


class Layout(NamedTuple):
    """The columns of a cytosine table. `roles` names each column; `-` skips one.

    A `context` starts `upstream` bases before the cytosine, and is read along its strand.
    """

    roles: str
    first_position: int
    upstream: int = 0
    separator: str = "\t"


class Format(NamedTuple):
    """A known table format, with the criteria that detect it.

    `signature` is a regex for the fields after the contig, with n for each number. `matches` checks
    the relations between the numeric columns.
    """

    name: str
    layout: Layout
    signature: str
    matches: Callable[[SampleRows], bool] = lambda rows: True


def _has_interval_lengths(rows: SampleRows, *allowed: int) -> bool:
    """Check that end minus start is in `allowed` for every row."""
    return all(float(row[2]) - float(row[1]) in allowed for row in rows)


def _is_level_consistent(
    rows: SampleRows, level_column: int, methylated_column: int, scale: float
) -> bool:
    """Check that a level equals the methylated fraction of two adjacent counts, up to rounding."""
    numbers = (
        [float(row[column]) for column in (level_column, methylated_column, methylated_column + 1)]
        for row in rows
    )
    return all(abs(level / scale * (m + u) - m) <= 0.011 * (m + u) for level, m, u in numbers)


def _build_coverage_check(*lengths: int) -> Callable[[SampleRows], bool]:
    return lambda rows: (
        _has_interval_lengths(rows, *lengths) and _is_level_consistent(rows, 3, 4, 100)
    )


def _is_percent(rows: SampleRows) -> bool:
    """Check for percentages. Levels with a maximum in (0, 1] could be fractions, and fail."""
    return _has_interval_lengths(rows, 1, 2) and not 0 < max(float(row[3]) for row in rows) <= 1


def _build_context_check(offset: int) -> Callable[[SampleRows], bool]:
    return lambda rows: all(len(row[3]) > 2 + offset and row[3][offset] == "C" for row in rows)


_COVERAGE = "chrom position - - methylated unmethylated"
_ALLC = "chrom position strand context methylated covered"
KNOWN_FORMATS = [
    Format("bismark_cov", Layout(_COVERAGE, 1), "n n n n n", _build_coverage_check(0, 1)),
    Format("methyldackel", Layout(_COVERAGE, 0), "n n n n n", _build_coverage_check(1, 2, 3)),
    Format(
        "bismark_report",
        Layout("chrom position strand methylated unmethylated - context", 1),
        r"n [+-] n n C(G|HG|HH) \w+( [A-Z]*){0,3}",
    ),
    Format("bedgraph", Layout("chrom position - percent", 0), "n n n", _is_percent),
    Format("allc", Layout(_ALLC, 1), r"n [+-] [A-Z]{3,} n n( .*)?", _build_context_check(0)),
    Format("allc", Layout(_ALLC, 1, 1), r"n [+-] [A-Z]{4,} n n( .*)?", _build_context_check(1)),
    Format(
        "biscuit",
        Layout("chrom position - fraction covered", 0),
        r"n n [n.] n( C:\S+)?",
        lambda rows: _has_interval_lengths(rows, 1, 2),
    ),
    Format("biscuit", Layout(_COVERAGE, 0), r"n n n n n( C:\S+)?", _build_coverage_check(1, 2)),
    Format(
        "biscuit",
        Layout("chrom position - strand - - context fraction covered", 0, 2),
        r"n n [CG] \w+ \w+ [A-Z]{5} [n.] n",
    ),
    Format(
        "biscuit",
        Layout("chrom position - strand - - context - methylated unmethylated", 0, 2),
        r"n n [CG] \w+ \w+ [A-Z]{5} [n.] n n",
    ),
    Format(
        "scnmt",
        Layout("chrom position methylated unmethylated", 1),
        "n n n n",
        lambda rows: _is_level_consistent(rows, 4, 2, 1) or _is_level_consistent(rows, 4, 2, 100),
    ),
]
CYTOSINE_FORMATS = (*dict.fromkeys(known.name for known in KNOWN_FORMATS), "custom")


def build_custom_layout(settings: MethylationCustomSettings) -> Layout:
    """Build the layout that the `methylation.custom` settings describe."""
    columns = settings["columns"]
    has_counts = "methylated" in columns and ("unmethylated" in columns or "covered" in columns)
    has_level = "fraction" in columns or "percent" in columns
    roles = {cast(int, number): role for role, number in columns.items()}
    if not ({"chrom", "position"} <= set(roles.values()) and (has_counts or has_level)):
        hint = (
            "Set chrom and position, and either methylated with unmethylated or covered, "
            "or fraction or percent"
        )
        raise InputError("Setting methylation.custom.columns", "a required column is missing", hint)
    unused = ("fraction", "percent") if has_counts else ()
    ordered = (roles.get(number, "-") for number in range(1, max(roles) + 1))
    text = " ".join("-" if role in unused else role for role in ordered)
    return Layout(text, settings["first_position"], settings["upstream"], settings["separator"])
