"""Count matrices in Matrix Market, HDF5, h5ad and dense text formats."""
