"""Cell calling, QC thresholds, doublets and barcode matching."""
