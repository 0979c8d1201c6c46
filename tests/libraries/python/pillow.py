# package: pillow==13.0.0
# work: make a thumbnail
# result: [32, 24]
# fails: needs native code -> it is written in C. Use the crate image in a Rust plugin.
from PIL import Image


def run(job):
    image = Image.new("RGB", (640, 480), "teal")
    image.thumbnail((32, 32))
    return image.size
