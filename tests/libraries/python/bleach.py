# package: bleach==6.4.0
# work: clean HTML
# plugin: computing
# result: "<b>Hello</b> there"
import bleach


def run(job):
    return bleach.clean('<b class="x">Hello</b> <blink>there</blink>', strip=True)
