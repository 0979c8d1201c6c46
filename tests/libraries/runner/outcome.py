"""What became of a case, and how its jobs are judged."""

import json
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

from .cases import Case
from .servers import Servers

# How long a server may take to show what a library sent without waiting for the answer.
ARRIVAL_SECONDS = 3


class Stage(Enum):
    """The values are what the table says."""

    INSTALL = "does not install"
    BUILD = "the build refuses it"
    FIRST_JOB = "the job fails"
    SECOND_JOB = "the second job fails"


@dataclass(frozen=True)
class Failure:
    stage: Stage
    error: str


class JobFailed(Exception):
    pass


@dataclass(frozen=True)
class Outcome:
    case: Case
    failure: Failure | None
    # False if the first job left something behind, such as a thread, for which the node dropped its instance.
    kept_instance: bool = True

    @property
    def is_known_failure(self) -> bool:
        """Whether it failed with the error that its header foretells."""
        return self.failure is not None and self.case.fails is not None and self.case.fails.sign in self.failure.error

    @property
    def is_expected(self) -> bool:
        return self.is_known_failure or (self.failure is None and self.case.fails is None)


@dataclass(frozen=True)
class Reply:
    value: object
    # How many jobs the instance has run, this one included. Rust's cases do not count them.
    jobs: int | None


def check(case: Case, job_id: str, value: object, servers: Servers) -> None:
    expected = json.loads(case.result.replace("{id}", job_id))
    if value != expected:
        raise JobFailed(f"it returned {json.dumps(value, ensure_ascii=False)}, not {case.result}")
    deadline = time.monotonic() + ARRIVAL_SECONDS
    for each in case.checks:
        question, wanted = each.question.replace("{id}", job_id), each.answer.replace("{id}", job_id)
        while (answer := servers.by_name[each.server].ask(question)) != wanted:
            if time.monotonic() > deadline:
                raise JobFailed(f"the {each.server} server has {answer!r}, not {wanted!r}")
            time.sleep(0.1)


def run_twice(case: Case, run_job: Callable[[str], Reply], servers: Servers) -> Outcome:
    """The second job finds what the first left in the instance, such as a pool whose connections are closed."""
    counts = []
    for stage in (Stage.FIRST_JOB, Stage.SECOND_JOB):
        job_id = f"job-{secrets.token_hex(6)}"
        try:
            reply = run_job(job_id)
            check(case, job_id, reply.value, servers)
        except JobFailed as error:
            return Outcome(case, Failure(stage, str(error)))
        counts.append(reply.jobs)
    first, second = counts
    return Outcome(case, None, kept_instance=first is None or second == first + 1)
