"""Clustering methods, the cluster hierarchy and cluster scores."""
