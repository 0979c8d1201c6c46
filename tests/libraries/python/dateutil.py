# package: python-dateutil==4.0.0
# work: parse a date, repeat it monthly, and convert its zone
# plugin: computing
# result: ["2026-03-01T04:00:00-05:00", "2026-04-01T05:00:00-04:00"]
from dateutil import parser, rrule, tz


def run(job):
    times = rrule.rrule(rrule.MONTHLY, count=2, dtstart=parser.parse("March 1st 2026, 9am UTC"))
    return [time.astimezone(tz.gettz("America/New_York")).isoformat() for time in times]
