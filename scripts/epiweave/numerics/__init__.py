"""Sparse matrices, decompositions, neighbour graphs and thread pools, with no biology."""
