"""Reading of user-edited delimited tables. All values are returned as strings."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from epiweave.errors import InputError, format_examples
from epiweave.io.limits import MAX_TABLE_COLUMNS, require_within_limit
from epiweave.io.numbers import infer_decimal_mark
from epiweave.io.text import open_text

SEPARATORS = "\t,;|"
HEADER_SEARCH_LINES = 50
# A row that starts with # is a comment, except for `#1`, a hex colour and Excel's `#N/A`.
_COMMENT = re.compile(r"#(?!\d|N/A$|[0-9A-Fa-f]{6}([0-9A-Fa-f]{2})?$)")
# Cell Ranger ARC's column, and Cell Ranger ATAC's for each species.
_CELL_CALL = re.compile(r"is_cell|is_(\w*_)?cell_barcode")


@dataclass(frozen=True)
class Table:
    path: Path
    columns: dict[str, list[str]]
    lines: list[int]
    separator: str

    @property
    def decimal_mark(self) -> str:
        texts = chain.from_iterable(map(set, self.columns.values()))
        return infer_decimal_mark(texts, self.separator)

    def iter_rows(self) -> Iterator[tuple[str, dict[str, str]]]:
        """Yield each row's location, for error messages, and its values by column."""
        for row, line in enumerate(self.lines):
            yield f"{self.path}, line {line}", {k: v[row] for k, v in self.columns.items()}


def normalise_column_name(column: str) -> str:
    return re.sub(r"[\s-]+", "_", column.lstrip("#").strip().lower())


def read_table(
    path: Path,
    required: Collection[str],
    optional: Collection[str] = (),
    max_rows: int | None = None,
) -> Table:
    """Read a table. The header is the first row with all `required` columns, ignoring case."""
    with open_text(path) as file:
        header_line, separator, header = _find_header(path, file, required)
        require_within_limit(sum(map(bool, header)), MAX_TABLE_COLUMNS, "columns", path)
        names = [
            normalise_column_name(n) if normalise_column_name(n) in {*required, *optional} else n
            for n in header
        ]
        if duplicate_names := [
            name for name, count in Counter(names).items() if name and count > 1
        ]:
            raise InputError(
                path, f"duplicate columns: {format_examples(duplicate_names)}", "Rename one"
            )
        table = Table(path, {name: [] for name in names if name}, [], separator)
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for fields in islice(reader, max_rows):
                values = [field.strip() for field in fields]
                if any(values) and values != header and not _COMMENT.match(values[0]):
                    _add_row(table, names, values, header_line + reader.line_num)
        except csv.Error as error:
            location = f"{path}, line {header_line + reader.line_num}"
            raise InputError(location, f"cannot be read ({error})", "Check its quotes") from error
    return table


def _find_header(
    path: Path, lines: Iterable[str], required: Collection[str]
) -> tuple[int, str, list[str]]:
    previews, space_delimited_line = [], 0
    for line_number, line in enumerate(islice(lines, HEADER_SEARCH_LINES), 1):
        for separator in sorted(SEPARATORS, key=line.count, reverse=True):
            try:
                fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            except csv.Error:  # a wrong separator can exceed the field size limit
                continue
            if set(required) <= {normalise_column_name(field) for field in fields}:
                return line_number, separator, [field.strip() for field in fields]
        if set(required) <= set(map(normalise_column_name, line.split())):
            space_delimited_line = space_delimited_line or line_number
        previews.append(line.strip()[:80])
    if space_delimited_line and len(required) > 1:  # a single name could be a word in a title
        cause = "the columns are space-delimited, which cannot represent empty values"
        raise InputError(
            f"{path}, line {space_delimited_line}", cause, "Use tabs, commas or semicolons"
        )
    raise InputError(
        path,
        f"no header has {format_examples(required)}; "
        f"the first line is {format_examples(filter(None, previews), 1)}",
        "Add a header row, with tabs, commas or semicolons between the names",
    )


def _add_row(table: Table, names: list[str], values: list[str], line_number: int) -> None:
    if any(values[len(names) :]):
        cause = f"the row has {len(values)} values but the header has {len(names)}"
        hint = "Name every column in the header, and quote values that contain the separator"
        raise InputError(f"{table.path}, line {line_number}", cause, hint)
    table.lines.append(line_number)
    for name, value in zip(names, values + [""] * len(names), strict=False):
        if name:
            table.columns[name].append(value)


def read_barcodes(path: Path) -> list[str]:
    """Read the `barcode` column of a cell list, or the first column if it has no such header."""
    with open_text(path) as file:
        rows = ([field.strip().strip('"') for field in re.split(r"[\t,;]", line)] for line in file)
        head = list(islice(rows, HEADER_SEARCH_LINES))
        if any("barcode" in map(normalise_column_name, row) for row in head):
            candidates = _select_called_barcodes(read_table(path, ["barcode"]))
        else:
            candidates = [row[0] for row in chain(head, rows)]
    barcodes = [name for name in dict.fromkeys(candidates) if name and not _COMMENT.match(name)]
    if not barcodes:
        raise InputError(path, "the list is empty", "Write one barcode on each line")
    return barcodes


def _select_called_barcodes(table: Table) -> list[str]:
    """Drop the background barcodes, which Cell Ranger's tables mark with 0."""
    calls = [values for name, values in table.columns.items() if _CELL_CALL.fullmatch(name)]
    rows = zip(table.columns["barcode"], *calls, strict=True)
    return [barcode for barcode, *flags in rows if set(flags) != {"0"}]
