"""Blocking on a Dask cluster: the shards of a run, each on some worker."""
