"""`ctypes.util`: a plugin finds none of the machine's libraries."""

__all__ = ["find_library"]


def find_library(name: str) -> None:
    return None
