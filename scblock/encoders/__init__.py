"""Encoders turn records into unit vectors."""
