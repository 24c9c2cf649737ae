"""Which candidates are kept, and what recall that gives."""
