"""Known matches and non-matches, in the forms that people and tools save them."""
