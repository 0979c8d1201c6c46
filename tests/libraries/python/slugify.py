# package: python-slugify==10.0.1
# work: make a slug from Cyrillic and accents
# plugin: computing
# result: "moskva-cafe"
from slugify import slugify


def run(job):
    return slugify("Москва Café")
