"""Readers and writers, by file format."""
