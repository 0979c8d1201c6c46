# package: pytz==2026.6
# work: localize a time
# plugin: computing
# result: "2026-07-01T09:00:00+10:00"
from datetime import datetime

import pytz


def run(job):
    return pytz.timezone("Australia/Sydney").localize(datetime.fromisoformat("2026-07-01T09:00")).isoformat()
