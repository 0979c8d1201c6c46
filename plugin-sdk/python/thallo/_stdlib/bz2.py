"""`_bz2`, for libraries that import `bz2` in case they meet such a file. The interpreter is built without it."""

from .os import unsupported

__all__ = ["BZ2Compressor", "BZ2Decompressor"]

BZ2Compressor = BZ2Decompressor = unsupported("use bzip2")
