# package: lxml==6.2.1
# work: query XML with XPath
# result: ["Tea"]
# fails: needs native code -> it is written in C. Use `xml.etree` or BeautifulSoup.
from lxml import etree


def run(job):
    return etree.fromstring("<order><item>Tea</item></order>").xpath("//item/text()")
