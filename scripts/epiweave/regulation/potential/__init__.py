"""Regulatory potential models (LITE and NITE)."""
