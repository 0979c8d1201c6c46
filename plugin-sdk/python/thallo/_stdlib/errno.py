"""`errno`: the codes that libraries name and WASI lacks. No call gives them, so any unused numbers will do."""

import errno

_NAMES = [
    "EBADFD", "EHOSTDOWN", "ENODATA", "ENONET", "ENOSR", "ENOSTR", "ENOTBLK", "EPFNOSUPPORT", "EREMOTE", "EREMOTEIO",
    "ERESTART", "ESOCKTNOSUPPORT", "ETIME", "ETOOMANYREFS", "EUSERS",
]  # fmt: skip
__all__ = list(_NAMES)

for _code, _name in enumerate(_NAMES, start=200):
    globals()[_name] = _code
    vars(errno)["errorcode"][_code] = _name
