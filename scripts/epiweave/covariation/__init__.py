"""Gene programmes, metacells and residual gene correlation."""
