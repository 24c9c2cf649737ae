"""The log odds that a pooled pair is a match, and how they are learned."""
