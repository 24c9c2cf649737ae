"""scblock inside other packages."""
