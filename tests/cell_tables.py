"""Small tables of cells, with metadata added as `gather_cells` adds it."""

import pandas as pd

from epiweave.qc.metadata.cell_table import join_samples, parse_sheet_columns, read_cell_columns
from epiweave.qc.metadata.columns import COMPUTED_COLUMNS
from epiweave.qc.metadata.user_columns import add_user_columns


def make_cells(**barcodes_by_sample):
    tables = {
        sample: pd.DataFrame({"status": "kept"}, list(barcodes))
        for sample, barcodes in barcodes_by_sample.items()
    }
    return join_samples(tables)


def add_columns(cells, sheet_rows=None, path=None, column_types=None):
    """Return the cells and their ambiguous columns."""
    sources = [parse_sheet_columns(cells, sheet_rows, ".", COMPUTED_COLUMNS)] if sheet_rows else []
    sources += [read_cell_columns(cells, path, COMPUTED_COLUMNS)] if path else []
    return add_user_columns(cells, sources, column_types or {}, COMPUTED_COLUMNS)
