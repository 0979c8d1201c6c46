# package: jsonschema==4.26.0
# work: validate against a schema with a reference
# plugin: extensions
# result: ["-1 is less than the minimum of 0"]
from jsonschema import Draft202012Validator

SCHEMA = {"$defs": {"price": {"minimum": 0}}, "properties": {"total": {"$ref": "#/$defs/price"}}}


def run(job):
    Draft202012Validator.check_schema(SCHEMA)
    return [error.message for error in Draft202012Validator(SCHEMA).iter_errors({"total": -1})]
