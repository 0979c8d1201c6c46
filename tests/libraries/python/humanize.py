# package: humanize==4.17.0
# work: describe a size and a duration
# plugin: computing
# result: ["3.0 MB", "2 hours"]
import humanize


def run(job):
    return [humanize.naturalsize(3_000_000), humanize.naturaldelta(7200)]
