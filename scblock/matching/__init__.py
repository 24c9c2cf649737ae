"""Matchers decide which candidate pairs are matches; clustering turns those into entities."""
