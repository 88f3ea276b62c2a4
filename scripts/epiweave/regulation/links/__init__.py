"""Co-accessibility, and peak-to-gene links."""
