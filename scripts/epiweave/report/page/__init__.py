"""HTML assembly and the interactive explorer."""
