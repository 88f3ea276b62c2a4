"""The methods text, its references and the provenance tables."""
