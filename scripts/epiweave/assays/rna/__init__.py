"""Gene expression: QC, size factors and gene selection."""
