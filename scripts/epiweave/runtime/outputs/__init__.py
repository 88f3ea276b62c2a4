"""Output ownership and staleness."""
