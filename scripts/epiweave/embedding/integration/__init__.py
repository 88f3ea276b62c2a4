"""Batch correction, and metrics of batch mixing."""
