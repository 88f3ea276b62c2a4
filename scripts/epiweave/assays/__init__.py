"""The Assay protocol, and one package per assay."""
