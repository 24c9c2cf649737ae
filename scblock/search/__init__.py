"""Nearest neighbours, sparse and dense, and the pool that they make."""
