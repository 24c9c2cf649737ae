"""Pairs as other tools take them, and as a page for people. These take plain data."""
