# package: pydantic==2.14.4
# work: take the payload as a model, validate JSON, and report a bad field
# plugin: extensions
# result: {"id": "{id}", "line": {"price": "9.90", "due": "2026-03-01T00:00:00Z"}, "errors": ["greater_than"]}
from datetime import datetime
from decimal import Decimal

from pydantic import BaseModel, Field, ValidationError


class Job(BaseModel):
    id: str = Field(pattern=r"^job-\w+$")


class Line(BaseModel):
    price: Decimal = Field(gt=0)
    due: datetime


def run(job: Job):
    line = Line.model_validate_json('{"price": "9.90", "due": "2026-03-01T00:00:00Z"}')
    try:
        Line(price=-1, due=line.due)
    except ValidationError as error:
        return {"id": job.id, "line": line.model_dump(mode="json"), "errors": [e["type"] for e in error.errors()]}
