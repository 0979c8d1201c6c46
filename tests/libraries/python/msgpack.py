# package: msgpack==1.2.4
# work: pack and unpack a record
# plugin: computing
# result: ["81a16e9201cb4004000000000000", {"n": [1, 2.5]}]
import msgpack


def run(job):
    packed = msgpack.packb({"n": [1, 2.5]})
    return [packed.hex(), msgpack.unpackb(packed)]
