"""Collecting labels that support a fair recall estimate."""
