# package: tomlkit==0.15.3
# work: edit a file and keep its comments
# plugin: computing
# result: "port = 81 # public\n"
import tomlkit


def run(job):
    document = tomlkit.parse("port = 80 # public\n")
    document["port"] += 1
    return tomlkit.dumps(document)
