# package: pendulum==3.3.0
# work: add a day across a change to summer time
# result: ["2026-03-29T12:00:00+02:00", 23]
import pendulum


def run(job):
    start = pendulum.parse("2026-03-28T12:00", tz="Europe/Berlin")
    end = start.add(days=1)
    return [end.isoformat(), (end - start).in_hours()]
