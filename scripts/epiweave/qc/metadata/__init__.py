"""Per-cell metadata columns: parsing, types, batches and contrast groups."""
