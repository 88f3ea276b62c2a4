"""Import of cytosine calls into a per-cell store."""
