"""Single-cell epigenomics, from raw files to cell types."""

__version__ = "0.4.0"
