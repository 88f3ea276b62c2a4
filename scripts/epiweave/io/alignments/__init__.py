"""BAM files as sources of fragments."""
