"""Where jobs run: local worker processes, threads or a Dask cluster, on the CPU or a GPU."""
