"""Motif scanning, enrichment and per-cell deviations."""
