# package: Babel==2.19.0
# work: format money and a date for two locales
# plugin: computing
# result: ["1.234,50\u00a0€", "1 mars 2026"]
from datetime import date

from babel.dates import format_date
from babel.numbers import format_currency


def run(job):
    return [format_currency(1234.5, "EUR", locale="de_DE"), format_date(date(2026, 3, 1), "long", locale="fr")]
