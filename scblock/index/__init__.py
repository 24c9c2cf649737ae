"""A table kept searchable on disk."""
