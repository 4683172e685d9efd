"""The pool of workers: local processes, or those of a Dask cluster."""
