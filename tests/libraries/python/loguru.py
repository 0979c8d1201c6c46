# package: loguru==0.8.0
# work: log to a sink, with the caller's name
# plugin: telemetry
# result: ["INFO run billed {id}\n"]
from loguru import logger


def run(job):
    lines = []
    sink = logger.add(lines.append, format="{level} {function} {message}")
    logger.info("billed {}", job["id"])
    logger.remove(sink)
    return lines
