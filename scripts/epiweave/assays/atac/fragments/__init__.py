"""Import of fragments into a per-cell store, and export from it."""
