"""`pwd`, with the plugin's one user. `Path.home()` and `getpass.getuser()` ask it."""

from typing import NamedTuple

from .os import HOME, USER, USER_ID

__all__ = ["getpwall", "getpwnam", "getpwuid", "struct_passwd"]


class struct_passwd(NamedTuple):
    pw_name: str
    pw_passwd: str
    pw_uid: int
    pw_gid: int
    pw_gecos: str
    pw_dir: str
    pw_shell: str


_ENTRY = struct_passwd(USER, "x", USER_ID, USER_ID, "", HOME, "")


def getpwuid(uid: int, /) -> struct_passwd:
    return {USER_ID: _ENTRY}[uid]


def getpwnam(name: str, /) -> struct_passwd:
    return {USER: _ENTRY}[name]


def getpwall() -> list[struct_passwd]:
    return [_ENTRY]
