"""`grp`, with the plugin's one group."""

from typing import NamedTuple

from .os import USER, USER_ID

__all__ = ["getgrall", "getgrgid", "getgrnam", "struct_group"]


class struct_group(NamedTuple):
    gr_name: str
    gr_passwd: str
    gr_gid: int
    gr_mem: list[str]


_ENTRY = struct_group(USER, "x", USER_ID, [])


def getgrgid(id: int) -> struct_group:
    return {USER_ID: _ENTRY}[id]


def getgrnam(name: str) -> struct_group:
    return {USER: _ENTRY}[name]


def getgrall() -> list[struct_group]:
    return [_ENTRY]
