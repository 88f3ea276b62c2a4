"""Fragments files, and the record batches that every fragment reader yields."""
