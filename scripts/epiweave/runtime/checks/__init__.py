"""Validation that runs before any job."""
