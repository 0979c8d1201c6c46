"""The language of the cases: a job is a list of calls, and each call says what it should give.

Three handlers interpret it: fake_host.py, fake-host.js, and tests/guests/script, which also runs on the real node.
"""

from dataclasses import dataclass


@dataclass
class Call:
    fields: dict
    gives: object
    makes: "Job | None" = None
    children: tuple["Job", ...] = ()
    """Unlike a follow-up, a child is stored whether or not its parent succeeds."""


def call(kind, /, gives=None, **fields):
    """A call that fails gives the name of the SDK's error, such as "Denied"."""
    return Call({"call": kind, **fields}, gives)


class Job:
    """`state` is what should become of it. With `None`, it should never be stored."""

    def __init__(self, label, *calls, state="succeeded", attempt=1):
        self.label, self.calls, self.state, self.attempt = label, calls, state, attempt

    @property
    def payload(self):
        return {"label": self.label, "calls": [call.fields for call in self.calls]}

    @property
    def result(self):
        return [call.gives for call in self.calls] if self.state == "succeeded" else None

    def expected(self):
        """What should become of it, of its follow-ups and of its children, by label."""
        if self.state is None:
            return {}
        jobs = {self.label: {"state": self.state, "attempt": self.attempt, "result": self.result}}
        for call in self.calls:
            if call.makes and self.result is not None and call.gives is None:
                jobs |= call.makes.expected()
            for child in call.children:
                jobs |= child.expected()
        return jobs


def enqueue(job, task=".run", gives=None, kind="enqueue", **options):
    return Call({"call": kind, "task": task, "payload": job.payload, "options": options}, gives, job)


def then(job, **options):
    return enqueue(job, kind="then", **options)


def describes(**changes):
    usual = {"task": "script.run", "queue": "default", "max_attempts": 25, "group": None, "headers": {}}
    return call("job", usual | {"has_parent": True, "awaited": None} | changes)


def inside_step(name, inner):
    return call("inside_step", inner.gives, name=name, inner=inner.fields)


def http(url, gives, method="GET", headers=None, body="", password=None, secret=None):
    """`password` is for Basic authentication as the user `ada`.

    With `secret`, the text SECRET stands for that secret's placeholder, in the request and in the response's URL.
    """
    request = {"method": method, "url": url, "headers": headers or {}, "body": body, "password": password}
    return call("http", gives, request=request, secret=secret)
