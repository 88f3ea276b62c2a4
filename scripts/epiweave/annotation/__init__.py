"""Cluster names, marker lists and label transfer."""
