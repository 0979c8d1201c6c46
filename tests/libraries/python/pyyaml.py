# package: PyYAML==6.0.5
# work: load a document with anchors, and dump it
# plugin: computing
# result: "base: {port: 80}\nweb: {name: Zoë, port: 80}\n"
import yaml


def run(job):
    settings = yaml.safe_load("base: &base {port: 80}\nweb:\n  <<: *base\n  name: Zoë\n")
    return yaml.safe_dump(settings, default_flow_style=None, allow_unicode=True)
