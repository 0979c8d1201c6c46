"""`termios`, for libraries that import it in case they have a terminal."""

import errno
from typing import NoReturn

__all__ = ["TCSADRAIN", "TCSAFLUSH", "TCSANOW", "TIOCGWINSZ", "error", "tcgetattr", "tcsetattr"]

TCSANOW, TCSADRAIN, TCSAFLUSH = range(3)
TIOCGWINSZ = 0x5413


class error(Exception):
    pass


def tcgetattr(*args: object) -> NoReturn:
    raise error(errno.ENOTTY, "a plugin has no terminal")


tcsetattr = tcgetattr
