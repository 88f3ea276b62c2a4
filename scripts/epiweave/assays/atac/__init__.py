"""Chromatin accessibility: QC, counting, normalisation, peaks and tracks."""
