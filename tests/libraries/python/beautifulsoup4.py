# package: beautifulsoup4==4.15.0
# work: select links from a page in Latin-1
# plugin: computing
# result: [["/a", "Café"]]
from bs4 import BeautifulSoup

PAGE = b'<meta charset="iso-8859-1"><ul><li class="new"><a href="/a">Caf\xe9</a></li><li><a href="/b">Tea</a></ul>'


def run(job):
    return [[link["href"], link.get_text()] for link in BeautifulSoup(PAGE, "html.parser").select("li.new > a")]
