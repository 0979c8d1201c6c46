"""`_multiprocessing`, with nothing in it. `ProcessPoolExecutor` then imports, and making one raises an error."""

__all__: list[str] = []
