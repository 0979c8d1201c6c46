"""Threads that take turns, since WebAssembly gives a plugin only one.

A thread runs until it waits: for a lock, a queue, a socket or the time. `resumable` then sets its frames aside,
and `scheduler` runs another. `leftovers` deals with those that outlive their job.
"""
