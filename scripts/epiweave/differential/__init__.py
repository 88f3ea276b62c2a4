"""Markers, contrasts and gene set enrichment."""
