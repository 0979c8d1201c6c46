# package: tenacity==9.2.1
# work: retry a function, with waits between
# plugin: computing
# result: 3
from tenacity import retry, stop_after_attempt, wait_random_exponential


def run(job):
    attempts = []

    @retry(stop=stop_after_attempt(5), wait=wait_random_exponential(multiplier=0.01))
    def flaky():
        attempts.append(1)
        if len(attempts) < 3:
            raise ConnectionError("not yet")
        return len(attempts)

    return flaky()
