"""The statistical tests behind markers and contrasts."""
