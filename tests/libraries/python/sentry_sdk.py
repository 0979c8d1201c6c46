# package: sentry-sdk==3.1.0
# work: report an exception, and flush
# plugin: telemetry
# result: 32
# server: web {id} -> POST /api/1/envelope/
import os

import sentry_sdk

sentry_sdk.init(dsn=os.environ["SENTRY_DSN"])


def run(job):
    try:
        raise ValueError(f"no invoice for {job['id']}")
    except ValueError as error:
        event_id = sentry_sdk.capture_exception(error)
    sentry_sdk.flush(timeout=60)
    return len(event_id)
