"""What CPython does at its limits, and the parts of it that WASI leaves out."""

import copy
import ctypes
import fcntl
import getpass
import hashlib
import importlib
import json
import os
import pickle
import platform
import socket
import sys
import time
import weakref
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

from thallo import _declared_tasks, _tasks

from .checks import check, raises


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def through_c(depth):
    return depth and 1 + sum(map(through_c, [depth - 1]))


@check
def recursion_within_the_limit_works():
    assert through_c(900) == 900
    value = nested(900)
    assert json.loads(json.dumps(value)) == value and len(repr(value)) == 1802
    assert pickle.loads(pickle.dumps(nested(400))) == copy.deepcopy(nested(400))


@check
def recursion_past_the_limit_raises():
    value = nested(200_000)
    for function in (repr, json.dumps, pickle.dumps, copy.deepcopy, nested(200_000).__eq__):
        with raises(RecursionError):
            function(value)
    with raises(RecursionError):
        json.loads("[" * 200_000)
    with raises(RecursionError):
        through_c(200_000)


@check
def a_long_chain_of_objects_is_freed():
    chain = set()
    innermost = weakref.ref(chain)
    for _ in range(200_000):
        chain = {"next": chain}
    del chain
    assert innermost() is None


@check
def too_much_memory_raises():
    with raises(MemoryError):
        bytearray(1 << 30)


@check
def pbkdf2_gives_the_keys_of_rfc_6070():
    assert hashlib.pbkdf2_hmac("sha1", b"password", b"salt", 2).hex() == "ea6c014dc72d6f8ccd1ed92ace1d41f0d8de8957"
    key = hashlib.pbkdf2_hmac("sha1", b"passwordPASSWORDpassword", b"saltSALT" * 4 + b"salt", 4096, 25)
    assert key.hex() == "3d2eec4fe41c849b80c8d83662c0e44a8b291a964cf2f07038"


@check
def modules_for_other_processes_import_and_fail_only_when_used():
    for name in ("bz2", "grp", "mmap", "resource", "tty", "concurrent.futures.process"):
        importlib.import_module(name)
    with raises(OSError, "processes"):
        importlib.import_module("subprocess").run(["ls"])
    with raises(OSError, "processes"):
        importlib.import_module("multiprocessing").Process(target=int).start()
    with raises(OSError, "cannot lock"):
        fcntl.flock(0, 2)
    assert fcntl.fcntl(0, fcntl.F_SETFD, fcntl.fcntl(0, fcntl.F_GETFD) | fcntl.FD_CLOEXEC) == 0


@check
def ctypes_has_integers_and_loads_nothing():
    assert (ctypes.c_int32(0xFFFFFFFF).value, ctypes.c_ubyte(-1).value, ctypes.sizeof(ctypes.c_long)) == (-1, 255, 4)
    assert not hasattr(ctypes, "windll") and importlib.import_module("ctypes.util").find_library("c") is None
    with raises(OSError, "libraries"):
        ctypes.cdll.LoadLibrary("libc.so.6")
    with raises(ImportError, "ctypes.Structure"):
        _ = ctypes.Structure


@check
def strftime_has_the_directives_of_linux():
    moment = datetime(2030, 3, 4, 17, 6, tzinfo=UTC)
    assert f"{moment:%b %-d, %l:%M %P|%-l|%k|%^B|%%l|%Q|%Z|%}" == "Mar 4,  5:06 pm|5|17|MARCH|%l|%Q|UTC|%"


@check
def address_families_have_the_numbers_of_linux():
    assert (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6) == (1, 2, 10)
    assert socket.inet_ntop(socket.AF_INET6, socket.inet_pton(socket.AF_INET6, "0::1")) == "::1"
    assert socket.getaddrinfo("::1", 80)[0][0] == socket.AF_INET6


@check
def an_import_passes_over_a_finder_of_the_old_kind():
    sys.meta_path.insert(0, object())
    try:
        sys.modules.pop("grp", None)
        assert importlib.import_module("grp").getgrgid(1000)
    finally:
        del sys.meta_path[0]


@check
def a_relative_path_leads_to_the_projects_files():
    assert Path("sql/orders.sql").read_text() == "SELECT 1" and Path.cwd().is_dir()


@check
def times_ids_and_decimals_are_written_as_text(ctx):
    saved = ctx.step("values", lambda: [datetime(2030, 3, 4, tzinfo=UTC), UUID(int=1), Decimal("1.10")])
    assert saved == ["2030-03-04T00:00:00+00:00", "00000000-0000-0000-0000-000000000001", "1.10"]


@check
def the_process_has_a_user_a_home_and_clocks():
    assert (getpass.getuser(), os.getuid(), Path.home().is_dir()) == ("plugin", 1000, True)
    assert platform.system() == "wasi" and platform.platform()
    assert 0 <= time.process_time() <= time.process_time()


@check
def tasks_can_be_told_from_the_source_alone():
    assert sorted(_declared_tasks.declared_tasks()) == sorted(_tasks.TASKS)
