"""NAME_tasks.py: what it says of a plugin's source, and what mypy then makes of a caller."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.type_check import marked_lines, type_errors

from thallo_build import task_types

IMPORTS = """
import dataclasses, datetime, enum, typing, uuid
from typing import *
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, field_serializer, field_validator
from pydantic.alias_generators import to_camel
from thallo import Fatal, Item, Throttle, batch, task
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = shutil.copytree(Path(__file__).parent / "shop", tmp_path_factory.mktemp("types") / "shop")
    task_types.write(folder, "shop")
    # Its tasks take the names that the generated file needs for itself.
    names = ["Task", "Final", "Any", "list", "str", "annotations", "TypedDict", "date"]
    source = "class Day(TypedDict):\n    date: datetime.date\n    int: int\n    days: list[int]\n"
    source += "".join(f"@task\ndef {name}(ctx, day: Day) -> list[str]: ...\n" for name in names)
    shutil.move(generate(tmp_path_factory.mktemp("clash"), source, "clash"), folder)
    return folder


@pytest.fixture(scope="module")
def errors(shop):
    return type_errors(shop, "right.py", "wrong.py", "shop_tasks.py", "clash_tasks.py")


def generate(folder, source, name="shop"):
    (folder / "plugin.py").write_text(IMPORTS + source)
    return task_types.write(folder, name)


def python(folder, *arguments):
    ran = subprocess.run([sys.executable, "-B", *arguments], cwd=folder, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def task_names(file):
    return [line.partition(":")[0] for line in file.read_text().splitlines() if " = Task(" in line]


def test_right_calls_and_the_generated_files_pass_a_strict_type_check(errors):
    assert {place: error for place, error in errors.items() if place.startswith(("right", "shop", "clash"))} == {}


def test_each_wrong_task_name_payload_or_result_fails_the_type_check(shop, errors):
    expected = marked_lines(shop / "wrong.py")
    found = {place: error for place, error in errors.items() if place.startswith("wrong.py")}
    assert found.keys() == expected.keys()
    assert {place: error for place, error in found.items() if expected[place] not in error} == {}


def test_the_handlers_accept_the_right_calls_and_give_the_declared_results(shop):
    python(shop, "run_right.py")


def test_a_caller_needs_neither_the_plugins_code_nor_its_libraries(shop):
    loaded = python(shop, "-c", "import sys, shop_tasks, clash_tasks; print(*sys.modules)").split()
    assert not {"plugin", "orders", "pydantic"} & set(loaded)


@pytest.mark.parametrize(
    ("annotation", "payload", "result"),
    [
        ("Optional[List[int]]", "list[int] | None", "list[int] | None"),
        ("'set[str]'", "list[str]", "list[str]"),
        ("dict", "Mapping[str, Any]", "dict[str, Any]"),
        ("dict[int, bool]", "dict[str, bool] | dict[int, bool]", "dict[str, bool]"),
        ("tuple[int, ...]", "tuple[int, ...] | list[int]", "list[int]"),
        ("list[uuid.UUID]", "Sequence[UUID | str]", "list[str]"),
        ("Annotated[PositiveInt, Field(le=9)]", "int", "int"),
        ("UserId", "int", "int"),
        ("Tree", "int | list[Any]", "int | list[Any]"),
        ("Level", "Literal[1, 2]", "Literal[1, 2]"),
        ("Automatic", "Any", "Any"),
        ("Point", "Any", "Any"),
        ("Annotated[int, some_validator]", "Any", "Any"),
        ("other_library.Thing | None", "Any", "Any"),
        ("'not python!'", "Any", "Any"),
    ],
)
def test_an_annotation_becomes_the_type_of_its_json(tmp_path, annotation, payload, result):
    source = f"""
import other_library
UserId = NewType("UserId", int)
Tree = Union[int, list["Tree"]]
class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2
class Automatic(enum.Enum):
    ONE = enum.auto()
@dataclasses.dataclass
class Point:
    x: int
@task
def echo(ctx, value: {annotation}) -> {annotation}: ...
"""
    assert f'echo: Final[Task[{payload}, {result}]] = Task("shop.echo")' in generate(tmp_path, source).read_text()


@pytest.mark.parametrize(
    ("items", "outcomes", "types"),
    [
        ("list[Item[int]]", "list[str]", "int, str"),
        ("Sequence['Item[uuid.UUID]']", "Iterator[uuid.UUID | Fatal | Throttle]", "UUID | str, str"),
        ("List[Item[int | None]]", "list[Union[int, BaseException]] | None", "int | None, int | None"),
        ("list[Item[list[int]]]", "None", "list[int], None"),
        ("list[Item[bytes]]", "list[bytes | Exception]", "bytes, bytes"),
        ("Items", "list[Outcome]", "str, int | None"),
        ("list[Item]", "list", "Any, Any"),
        ("list[int]", "list[Fatal]", "Any, Any"),
        ("Loop", "Loop", "Any, Any"),
    ],
)
def test_a_batch_task_has_the_types_of_one_item(tmp_path, items, outcomes, types):
    source = f"""
Items = list[Item[str]]
Outcome = Optional[int] | KeyError
Loop = Union["Loop", int]
@batch
def many(ctx, items: {items}) -> {outcomes}: ...
"""
    decode = ", decode=bytes" if types.endswith("bytes") else ""
    assert f'many: Final[Task[{types}]] = Task("shop.many"{decode})' in generate(tmp_path, source).read_text()


def test_a_model_follows_its_bases_aliases_validators_and_serializers(tmp_path):
    source = """
class Base(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)
    user_id: int
class User(Base):
    nick_names: list[str] = Field(default_factory=list)
    age: int
    @field_validator("nick_names", mode="before")
    def split(cls, value): ...
    @field_serializer("age")
    def hide(self, value): ...
@task
def echo(ctx, user: User) -> User: ...
"""
    text = generate(tmp_path, source).read_text()
    assert "class User(TypedDict):\n    userId: int\n    nickNames: NotRequired[Any]\n    age: int\n" in text
    assert "class UserResult(TypedDict):\n    userId: int\n    nickNames: list[str]\n    age: Any\n" in text


def test_only_the_tasks_that_the_plugin_declares_are_listed_and_its_code_is_not_run(tmp_path):
    for module in ("used", "unused", "for_types"):
        (tmp_path / f"{module}.py").write_text(f"import thallo as t\n@t.task\ndef in_{module}(ctx): ...")
    source = """
import celery, used
if TYPE_CHECKING:
    import for_types
def called(ctx): ...
task(called)
def many(ctx, items): ...
batch(many)
@celery.task
def of_celery(): ...
raise SystemExit
"""
    assert task_names(generate(tmp_path, source)) == ["called", "in_used", "many"]


def test_source_that_this_python_cannot_parse_still_gives_the_tasks_names(tmp_path, capsys):
    file = generate(
        tmp_path, "@task\ndef greet(ctx, name: str) -> str:\n    syntax of a later Python\n@batch\ndef many("
    )
    assert task_names(file) == ["greet", "many"]
    assert 'greet: Final[Task[Any, Any]] = Task("shop.greet")' in file.read_text()
    assert "cannot parse plugin.py" in capsys.readouterr().err


def test_the_file_is_rewritten_only_when_the_tasks_change(tmp_path):
    first = generate(tmp_path, "@task\ndef old(ctx): return 1", "my-shop").stat().st_ino
    assert generate(tmp_path, "@task\ndef old(ctx): return 2", "my-shop").stat().st_ino == first
    file = generate(tmp_path, "@task\ndef new(ctx): return 2", "my-shop")
    assert (file.name, task_names(file)) == ("my_shop_tasks.py", ["new"])
    assert 'Task("my-shop.new")' in file.read_text()


def test_the_build_can_tell_whether_a_plugin_imports_its_own_file(tmp_path):
    (tmp_path / "plugin.py").write_text("import billing_tasks, orders")
    assert not task_types.is_imported(tmp_path, "my-shop")
    (tmp_path / "orders.py").write_text("def place():\n    from my_shop_tasks import greet")
    assert task_types.is_imported(tmp_path, "my-shop")


def test_a_module_of_the_users_own_is_never_replaced(tmp_path, capsys):
    (tmp_path / "shop_tasks.py").write_text("mine = 1\n")
    assert generate(tmp_path, "@task\ndef greet(ctx): ...").read_text() == "mine = 1\n"
    assert "a module shop_tasks of its own" in capsys.readouterr().err
