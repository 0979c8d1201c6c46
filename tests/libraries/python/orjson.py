# package: orjson==3.13.0
# work: write and read JSON with a date
# plugin: extensions
# result: {"due": "2026-03-01"}
from datetime import date

import orjson


def run(job):
    return orjson.loads(orjson.dumps({"due": date(2026, 3, 1)}))
