# package: icalendar==7.3.3
# work: write an invitation with a time zone, and read it back
# plugin: computing
# result: "2026-07-01T09:00:00+02:00"
from datetime import datetime
from zoneinfo import ZoneInfo

from icalendar import Calendar, Event


def run(job):
    calendar, event = Calendar(), Event()
    event.add("dtstart", datetime(2026, 7, 1, 9, tzinfo=ZoneInfo("Europe/Berlin")))
    calendar.add_component(event)
    return Calendar.from_ical(calendar.to_ical()).walk("VEVENT")[0].decoded("dtstart").isoformat()
