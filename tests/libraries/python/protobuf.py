# package: protobuf==7.37.1
# work: serialize a message, and parse it back
# plugin: computing
# result: {"id": "{id}", "total": 9.5}
from google.protobuf.json_format import MessageToDict
from google.protobuf.struct_pb2 import Struct


def run(job):
    message = Struct()
    message.update({"id": job["id"], "total": 9.5})
    return MessageToDict(Struct.FromString(message.SerializeToString()))
