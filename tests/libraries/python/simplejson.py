# package: simplejson==4.3.0
# work: add prices without losing digits
# plugin: computing
# result: "{\"total\": 0.30}"
import simplejson


def run(job):
    return simplejson.dumps({"total": sum(simplejson.loads("[0.10, 0.20]", use_decimal=True))})
