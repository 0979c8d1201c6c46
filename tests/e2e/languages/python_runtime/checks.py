"""Each function with `@check` asserts one behaviour, in a job of its own."""

import inspect
from contextlib import contextmanager

from thallo import task

CHECKS = {}


def check(function):
    CHECKS[function.__name__] = function
    return function


@task
def checks(ctx):
    return list(CHECKS)


@task
def run_check(ctx, name):
    return CHECKS[name](*[ctx for _ in inspect.signature(CHECKS[name]).parameters])


@contextmanager
def raises(kind, text=""):
    try:
        yield
    except kind as error:
        assert text in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__} was raised")
