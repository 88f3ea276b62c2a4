"""Per-cell cytosine tables."""
