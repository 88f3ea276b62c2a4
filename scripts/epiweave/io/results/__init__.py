"""The h5ad, h5mu and table files that the workflow writes."""
