"""Threads in a plugin."""

import asyncio
import contextvars
import logging
import multiprocessing.pool
import queue
import signal
import socket
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor, as_completed

from .checks import check, raises


def started(target, *arguments):
    thread = threading.Thread(target=target, args=arguments)
    thread.start()
    return thread


@check
def a_worker_keeps_its_variables_while_it_waits_on_a_queue():
    requests, replies = queue.Queue(1), queue.SimpleQueue()

    def add():
        total = 0
        for factor in (1, 10):
            for number in iter(requests.get, None):
                total += factor * number
                replies.put(total)

    worker = started(add)
    for number, total in [(1, 1), (2, 3), (None, None), (4, 43), (None, None)]:
        requests.put(number)
        assert number is None or replies.get() == total
    worker.join()
    assert not worker.is_alive()


@check
def a_pool_gives_results_and_errors_and_its_work_may_submit_more():
    with ThreadPoolExecutor(3) as pool, ThreadPoolExecutor(1) as inner:
        assert list(pool.map(lambda n: inner.submit(pow, n, 2).result(), range(20))) == [n * n for n in range(20)]
        [failed] = as_completed([pool.submit(divmod, 1, 0)])
        assert isinstance(failed.exception(), ZeroDivisionError)


@check
def multiprocessings_pool_of_threads_works():
    with multiprocessing.pool.ThreadPool(2) as pool:
        for number in range(2):
            assert pool.map(abs, [-1, -number]) == [1, number]
        pool.close()
        pool.join()


@check
def threads_meet_at_a_barrier_and_keep_their_own_locals_and_context():
    class Local(threading.local):
        def __init__(self, start):
            self.value = start

    barrier, local, variable = threading.Barrier(3), Local(100), contextvars.ContextVar("variable", default=0)

    def meet(number):
        local.value += number
        variable.set(variable.get() + number)
        barrier.wait()
        return local.value, variable.get(), threading.current_thread().name

    with ThreadPoolExecutor(3, "w") as pool:
        values, variables, names = zip(*pool.map(meet, [1, 2, 3]), strict=True)
    assert (values, variables, sorted(names)) == ((101, 102, 103), (1, 2, 3), ["w_0", "w_1", "w_2"])
    assert (local.value, variable.get()) == (100, 0)


@check
def a_lock_keeps_others_out_while_its_holder_sleeps():
    lock, order = threading.RLock(), []

    def hold(name):
        with lock, lock:
            order.append(name)
            time.sleep(0.01)
            order.append(name)

    for thread in [started(hold, name) for name in "ab"]:
        thread.join()
    assert "".join(order) in ("aabb", "bbaa")


@check
def timers_fire_and_waits_time_out():
    fired, began = threading.Event(), time.monotonic()
    assert not fired.wait(0.02) and time.monotonic() - began >= 0.02
    threading.Timer(0.01, fired.set).start()
    assert fired.wait()
    with raises(queue.Empty):
        queue.SimpleQueue().get(timeout=0.01)


@check
def exceptions_and_tracebacks_in_a_thread_are_as_usual():
    def first(items):
        time.sleep(0)
        return next(items)

    def fail():
        time.sleep(0)
        raise KeyError("k")

    def handled():
        time.sleep(0)
        return sys.exception()

    def work():
        try:
            fail()
        except KeyError as error:
            assert handled() is error
            return traceback.extract_tb(error.__traceback__)[-1].line, logging.root.findCaller()[2]

    def exhaust():
        try:
            return first(iter([]))
        except StopIteration:
            return "exhausted"

    with ThreadPoolExecutor() as pool:
        assert pool.submit(work).result() == ('raise KeyError("k")', "work")
        assert pool.submit(exhaust).result() == "exhausted"


@check
def a_wait_that_nothing_can_end_raises():
    with raises(RuntimeError, "deadlock"):
        threading.Event().wait()
    with raises(RuntimeError, "deadlock"):
        asyncio.run(asyncio.Event().wait())


@check
def a_thread_that_cannot_be_set_aside_raises_rather_than_hangs():
    items, is_waiting = queue.Queue(), threading.Event()

    def generate():
        is_waiting.set()
        yield items.get()

    with ThreadPoolExecutor() as pool, raises(RuntimeError, "take turns"):
        waiting = pool.submit(list, generate())
        is_waiting.wait()
        items.put(None)
        waiting.result()


@check
def a_thread_calls_back_into_the_loop_that_waits_for_it():
    async def main():
        loop = asyncio.get_running_loop()

        def work():
            assert asyncio.run(asyncio.sleep(0.01, "own")) == "own"
            return asyncio.run_coroutine_threadsafe(asyncio.sleep(0.01, "outer"), loop).result()

        return await asyncio.gather(asyncio.to_thread(work), loop.run_in_executor(None, work))

    assert asyncio.run(main()) == ["outer", "outer"]


@check
def a_loop_runs_in_a_background_thread():
    loop = asyncio.new_event_loop()
    thread = started(loop.run_forever)
    for number in range(2):
        assert asyncio.run_coroutine_threadsafe(asyncio.sleep(0.01, number), loop).result() == number
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@check
def a_thread_serves_one_end_of_a_socket_pair():
    near, far = socket.socketpair()

    def shout():
        with far:
            while data := far.recv(100):
                far.sendall(data.upper())

    thread = started(shout)
    with near, near.makefile("rw") as file:
        for line in ("a\n", "b\n"):
            print(line, end="", file=file, flush=True)
            assert file.readline() == line.upper()
    thread.join()


@check
def an_alarm_interrupts_a_wait():
    def ring(number, frame):
        raise TimeoutError("rang")

    signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, 0.01)
    with raises(TimeoutError, "rang"):
        time.sleep(60)
