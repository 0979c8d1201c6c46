# package: attrs==26.1.0
# work: define a class with a converter, and evolve it
# plugin: computing
# result: {"id": "{id}", "count": 3}
import attrs


@attrs.frozen
class Order:
    id: str
    count: int = attrs.field(converter=int, validator=attrs.validators.gt(0))


def run(job):
    return attrs.asdict(attrs.evolve(Order(job["id"], "2"), count="3"))
