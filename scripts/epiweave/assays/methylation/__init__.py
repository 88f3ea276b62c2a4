"""DNA methylation: QC, counting and normalisation with missing values."""
