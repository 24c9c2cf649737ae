"""Records as the search sees them: one spelling, hashed grams, TF-IDF."""
