"""One report section per pipeline stage."""
