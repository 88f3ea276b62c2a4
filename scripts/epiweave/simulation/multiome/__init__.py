"""Paired expression and accessibility with a known regulatory network."""
