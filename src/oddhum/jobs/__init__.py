"""A graph of jobs with cached results, run locally or on a Dask cluster."""
