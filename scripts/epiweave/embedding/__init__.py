"""Dimensionality reduction and two-dimensional layouts."""
