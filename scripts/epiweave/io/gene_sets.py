"""Reading of GMT files: each line has a set name, a description and the genes."""

import csv
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from epiweave.errors import InputError, format_examples
from epiweave.io.tables import SEPARATORS
from epiweave.io.text import iter_data_lines

GeneSets = dict[str, list[str]]

_WEIGHT = re.compile(r",[\d.]+$")  # Enrichr's libraries write GENE,1.0
_QUOTED = re.compile(r'(?<![^\t])"([^\t]*)"(?![^\t])')
_GMT_FORMAT_HINT = "Each line needs a name, a description and genes, separated by tabs"


def read_gene_sets(paths: Iterable[Path]) -> GeneSets:
    """Read GMT files. A repeated name with different genes gets its file and line as a suffix."""
    sets: GeneSets = {}
    for path in paths:
        for line_number, name, genes in _iter_gene_sets(path):
            has_conflict = set(sets.get(name, genes)) != set(genes)
            sets[f"{name} ({path.name}, line {line_number})" if has_conflict else name] = genes
    return sets


def _iter_gene_sets(path: Path) -> Iterator[tuple[int, str, list[str]]]:
    """Yield each set's line number, name and genes. Skip titles and empty sets."""
    lines = dict(iter_data_lines(path))
    separator = _detect_separator("".join(lines.values()))
    try:
        rows = {line_number: _split_fields(text, separator) for line_number, text in lines.items()}
    except csv.Error as error:
        raise InputError(path, f"cannot parse the file ({error})", _GMT_FORMAT_HINT) from error
    rows = {line_number: fields for line_number, fields in rows.items() if any(fields[2:])}
    if not rows:
        first_line = format_examples([text[:80] for text in lines.values()], 1)
        cause = f"no gene sets found; the first line is {first_line}"
        raise InputError(path, cause, _GMT_FORMAT_HINT)
    for line_number, (name, _, *genes) in rows.items():
        if not name:
            raise InputError(
                f"{path}, line {line_number}", "the gene set has no name", _GMT_FORMAT_HINT
            )
        unweighted_genes = (_WEIGHT.sub("", gene) for gene in genes)
        yield line_number, name, list(dict.fromkeys(filter(None, unweighted_genes)))


def _detect_separator(text: str) -> str:
    return "\t" if "\t" in text else max(SEPARATORS, key=text.count)


def _split_fields(line: str, separator: str) -> list[str]:
    """Split a GMT line, and remove the quotes that spreadsheets add around whole fields.

    GMT has no quoting, so a tab always separates fields.
    """
    if separator == "\t":
        fields = _QUOTED.sub(lambda field: field[1].replace('""', '"'), line).split("\t")
    else:
        fields = next(csv.reader([line], delimiter=separator, strict=True))
    return [field.strip() for field in fields]
