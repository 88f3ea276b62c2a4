"""Contigs, intervals, genes and windows. Coordinates are 0-based and half-open."""
