"""Iterative consensus clustering, the default method."""
