"""What CPython does at its limits, and the parts of it that WASI leaves out."""

import copy
import getpass
import hashlib
import importlib
import json
import os
import pickle
import platform
import time
import weakref
from pathlib import Path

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
    for name in ("bz2", "fcntl", "grp", "mmap", "resource", "tty", "concurrent.futures.process"):
        importlib.import_module(name)
    with raises(OSError, "processes"):
        importlib.import_module("subprocess").run(["ls"])
    with raises(OSError, "processes"):
        importlib.import_module("multiprocessing").Process(target=int).start()
    with raises(OSError, "cannot lock"):
        importlib.import_module("fcntl").flock(0, 2)


@check
def the_process_has_a_user_a_home_and_clocks():
    assert (getpass.getuser(), os.getuid(), Path.home().is_dir()) == ("plugin", 1000, True)
    assert platform.system() == "wasi" and platform.platform()
    assert 0 <= time.process_time() <= time.process_time()


@check
def tasks_can_be_told_from_the_source_alone():
    assert sorted(_declared_tasks.declared_tasks()) == sorted(_tasks.TASKS)
