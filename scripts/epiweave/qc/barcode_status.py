"""The output table with every barcode's final status."""

import pandas as pd
from anndata import AnnData

from epiweave.qc.cell_calling import KEPT


def build_barcode_table(barcodes: pd.DataFrame, data: AnnData) -> pd.DataFrame:
    """Return all barcodes with their `status`, joined to the final AnnData's `obs` columns."""
    final_obs = data.obs
    result_columns = final_obs[final_obs.columns.difference(barcodes.columns, sort=False)]
    table = barcodes.drop(columns="first_fragment", errors="ignore").join(
        result_columns.convert_dtypes(convert_floating=False, convert_string=False)
    )
    is_filtered_out = (table["status"] == KEPT) & ~table.index.isin(final_obs.index)
    status = table.pop("status").astype(object).mask(is_filtered_out, "too few features")
    if "left_out" in data.uns:
        status.update(data.uns["left_out"]["status"].astype(object))
    table.insert(2, "kept", status == KEPT)
    table.insert(3, "status", status)
    return table
