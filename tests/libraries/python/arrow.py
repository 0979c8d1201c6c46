# package: arrow==1.4.0
# work: shift a time, and describe it in French
# plugin: computing
# result: ["2026-03-01T18:00:00+09:00", "il y a 2 heures"]
import arrow


def run(job):
    time = arrow.get("2026-03-01T09:00:00Z").to("Asia/Tokyo")
    return [time.isoformat(), arrow.now().shift(hours=-2, minutes=-1).humanize(locale="fr")]
