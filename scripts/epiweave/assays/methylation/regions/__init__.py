"""Variably and differentially methylated regions."""
