"""Pairs measured against known matches."""
