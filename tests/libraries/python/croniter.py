# package: croniter==8.0.1
# work: find a pattern's next time
# plugin: computing
# result: "2026-03-02T09:00:00+00:00"
from datetime import UTC, datetime

from croniter import croniter


def run(job):
    return croniter("0 9 * * mon-fri", datetime(2026, 2, 28, tzinfo=UTC)).get_next(datetime).isoformat()
