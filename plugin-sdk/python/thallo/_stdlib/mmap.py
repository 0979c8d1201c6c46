"""`mmap`, for libraries that import it and seldom call it, or that read the file when mapping it fails."""

from .os import unsupported

__all__ = [
    "ACCESS_COPY", "ACCESS_DEFAULT", "ACCESS_READ", "ACCESS_WRITE", "ALLOCATIONGRANULARITY", "MAP_PRIVATE",
    "MAP_SHARED", "PAGESIZE", "PROT_READ", "PROT_WRITE", "error", "mmap",
]  # fmt: skip

ACCESS_DEFAULT, ACCESS_READ, ACCESS_WRITE, ACCESS_COPY = range(4)
MAP_SHARED, MAP_PRIVATE = PROT_READ, PROT_WRITE = 1, 2
PAGESIZE = ALLOCATIONGRANULARITY = 65536
error = OSError


class mmap:
    __init__ = unsupported("map a file into memory")
