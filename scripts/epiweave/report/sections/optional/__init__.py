"""Report sections of the optional analyses."""
