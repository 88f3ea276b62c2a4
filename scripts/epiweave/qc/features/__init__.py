"""Gene lookup, and feature sets across samples and batches."""
