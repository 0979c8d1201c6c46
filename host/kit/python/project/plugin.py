import logging
from typing import TypedDict

from thallo import Context, task

log = logging.getLogger(__name__)


class Person(TypedDict):
    name: str


@task
def greet(ctx: Context, person: Person) -> str:
    log.info("attempt %d", ctx.job.attempt)
    return f"Hello, {person['name']}!"
