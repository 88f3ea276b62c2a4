"""Pseudotime, fate probabilities and the lineage tree."""
