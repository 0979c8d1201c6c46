# package: Jinja2==3.1.6
# work: render a template of the project's own, found by `PackageLoader`
# plugin: computing
# result: "<p>Dear Ada &amp; Co, you owe 9.50.</p>"
from jinja2 import Environment, PackageLoader, select_autoescape

templates = Environment(loader=PackageLoader(__package__), autoescape=select_autoescape())


def run(job):
    return templates.get_template("reminder.html").render(name="Ada & Co", amounts=[4, 5.5])
