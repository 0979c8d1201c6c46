# package: zoneinfo
# work: convert a time across a change to summer time
# plugin: standard
# result: ["2026-03-29T03:30:00+02:00", "2026-03-29T07:15:00+05:45"]
from datetime import datetime
from zoneinfo import ZoneInfo


def run(job):
    time = datetime.strptime("2026-03-29 01:30 +0000", "%Y-%m-%d %H:%M %z")
    return [time.astimezone(ZoneInfo(name)).isoformat() for name in ("Europe/Berlin", "Asia/Kathmandu")]
