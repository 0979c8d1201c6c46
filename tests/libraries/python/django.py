# package: Django==5.2.20
# work: render a template in German, with its own translations
# plugin: computing
# result: "Ada &amp; Co: 1. März 2026, 1.234,50"
from datetime import date

import django
from django.conf import settings
from django.template import engines
from django.utils import translation

settings.configure(TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates"}])
django.setup()


def run(job):
    template = engines["django"].from_string('{{ name }}: {{ due|date:"j. F Y" }}, {{ total|floatformat:"2g" }}')
    with translation.override("de"):
        return template.render({"name": "Ada & Co", "due": date(2026, 3, 1), "total": 1234.5})
