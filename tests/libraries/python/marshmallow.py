# package: marshmallow==4.4.0
# work: load a record, and report a bad field
# plugin: computing
# result: [{"email": "ada@example.com", "count": 2}, ["email"]]
from marshmallow import Schema, fields


class Order(Schema):
    email = fields.Email(required=True)
    count = fields.Integer()


def run(job):
    return [Order().load({"email": "ada@example.com", "count": "2"}), list(Order().validate({"email": "ada"}))]
