# package: qrcode==8.3.1
# work: draw a QR code as SVG
# plugin: computing
# result: "33mm"
from xml.etree import ElementTree

import qrcode
from qrcode.image.svg import SvgPathImage


def run(job):
    image = qrcode.make("https://example.com/pay", image_factory=SvgPathImage)
    return ElementTree.fromstring(image.to_string()).get("width")
