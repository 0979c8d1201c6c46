# package: structlog==26.1.0
# work: log an event as JSON, with context variables
# plugin: telemetry
# result: {"job": "{id}", "total": 3, "event": "billed", "level": "info"}
import io
import json

import structlog


def run(job):
    file = io.StringIO()
    steps = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.JSONRenderer(),
    ]
    with structlog.contextvars.bound_contextvars(job=job["id"]):
        structlog.wrap_logger(structlog.PrintLogger(file), processors=steps).info("billed", total=3)
    return json.loads(file.getvalue())
