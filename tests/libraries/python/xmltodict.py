# package: xmltodict==1.1.1
# work: parse XML
# plugin: computing
# result: {"order": {"@id": "7", "item": ["Tea", "Café"]}}
import xmltodict


def run(job):
    return xmltodict.parse('<order id="7"><item>Tea</item><item>Caf&#233;</item></order>')
