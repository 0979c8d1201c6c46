import io
import json
import zipfile

import pytest
from first_job import NewProject, documented_commands, documented_install
from packed import sdk_files

INSTALL = ["python3 -m venv .venv && . .venv/bin/activate", "pip install thallo"]

# It outlasts the second SIGINT that uv sends.
SLOW_TASK = """

import time


@task
def slow(ctx: Context) -> str:
    log.info("started")
    time.sleep(2)
    return "finished"
"""

CALLER = """
from hello_tasks import greet
from thallo.client import Client

with Client() as client:
    print(client.enqueue(greet, {"name": "Grace"}).result())
"""

PYDANTIC_PLUGIN = """
import jiter
from pydantic import BaseModel

from thallo import task


class Order(BaseModel):
    count: int


@task
def total(ctx, order: Order):
    return order.count + jiter.from_json(b"40")
"""


@pytest.fixture(scope="module")
def installed(open_terminal):
    terminal = open_terminal()
    for command in INSTALL:
        terminal.run(command)
    return terminal


def test_an_empty_folder_leads_to_a_passing_test_and_a_job_that_ran(installed):
    terminal = installed.another()
    assert terminal.run("command -v cargo rustc", status=1) == ""
    project = NewProject.make_and_test(terminal, "thallo plugin new hello")
    assert documented_commands("reference/python.md") == [*INSTALL, *project.steps, project.enqueue]
    with project.dev():
        assert project.run_job() == "Hello, Ada!"
        assert terminal.run(f"python - <<'EOF'{CALLER}EOF") == "Hello, Grace!\n"

    # The plugin's files are a zip archive at its end.
    names = zipfile.ZipFile(io.BytesIO((terminal.folder / ".thallo/build/plugin.wasm").read_bytes())).namelist()
    assert "0/thallo/_context.py" in names
    unwanted = ("0/thallo/client/", "0/thallo/app/", "0/thallo/testing/", "0/thallo_build/", "2/")
    assert [name for name in names if name.startswith(unwanted)] == []


def test_importing_the_client_loads_none_of_the_handler_sdk(installed):
    script = "import json, sys; from thallo.client import Client; print(json.dumps(list(sys.modules)))"
    loaded = json.loads(installed.run(f"python -c '{script}'"))
    own = {name for name in loaded if name.startswith(("thallo", "componentize_py", "wit_world"))}
    assert "thallo.client" in own
    shared = {"thallo", "thallo._json", "thallo._timing_rules", "thallo._typed_task"}
    assert {name for name in own if not name.startswith("thallo.client")} == shared


def test_the_receiver_and_the_fakes_import_with_only_what_the_wheel_requires(installed):
    installed.run("python -c 'from thallo.app import *; from thallo.testing import *; FakeClient().enqueue(\"a.b\")'")


def test_the_wheel_carries_each_file_of_the_sdk_and_its_licences(installed):
    names = set(zipfile.ZipFile(installed.packages.wheel).namelist())
    assert {"thallo/py.typed", *sdk_files("python")} - names == {"pyproject.toml"}
    assert {name.rpartition("/")[2] for name in names if "/licenses/" in name} == {"LICENSE-APACHE", "LICENSE-MIT"}


@pytest.mark.dist
def test_a_project_that_uv_made_has_its_own_environment_and_one_ctrl_c_lets_its_job_finish(terminal):
    terminal.install_uv()
    project = NewProject.make_and_test(terminal, f"uvx --from {terminal.packages.wheel} thallo plugin new hello")
    assert project.steps[-1] == "uv run thallo dev"
    assert terminal.run("uv run which thallo").strip() == str(terminal.folder / ".venv/bin/thallo")
    terminal.append("plugin.py", SLOW_TASK)
    with project.dev() as dev:
        assert '"finished"' in project.interrupt_slow_job(dev)
        assert dev.wait() == 0


@pytest.mark.dist
def test_pydantic_and_jiter_build_with_no_rust(installed):
    terminal = installed.another()
    terminal.run("thallo plugin new orders && cd orders")
    prebuilt = [name for name in zipfile.ZipFile(terminal.packages.wheel).namelist() if name.endswith(".LICENSE")]
    pins = [name.rpartition("/")[2].removesuffix(".LICENSE").rsplit("-", 1) for name in prebuilt]
    assert sorted(name for name, _ in pins) == ["jiter", "pydantic-core"]
    terminal.run(f"pip install pydantic {' '.join(map('=='.join, pins))}")
    terminal.write("plugin.py", PYDANTIC_PLUGIN)
    terminal.run("thallo plugin build")
    assert terminal.run("""thallo exec orders.wasm total --payload '{"count": "2"}'""").strip() == "42"

    terminal.run(f"pip install 'jiter<{dict(pins)['jiter']}'")
    error = terminal.run("thallo plugin build", status=1)
    assert "needs Rust" in error and f"Or install jiter=={dict(pins)['jiter']}, which comes prebuilt" in error


@pytest.mark.dist
def test_a_program_that_came_with_no_package_builds_with_the_sdk_of_a_checkout(terminal):
    terminal.run("python3 -m venv .venv && . .venv/bin/activate")
    terminal.run(documented_install("pip", "plugin-sdk/python"))
    terminal.install_program()
    project = NewProject.make_and_test(terminal, "thallo plugin new hello --lang python")
    with project.dev():
        assert project.run_job() == "Hello, Ada!"
