"""The default method on tables that do not fit in one place. They are cut into shards, and each is a run."""
