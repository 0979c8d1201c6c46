"""`_multiprocessing` and `_posixshmem`. With these `multiprocessing` imports, and fails only when it is used."""

from .os import unsupported

__all__ = ["shm_open", "shm_unlink"]

shm_open = shm_unlink = unsupported("share memory with other processes")
