"""Tasks that use the files which a build packs. python.rs puts this in the package `shop`, and runs them."""

import importlib
import os
from datetime import datetime
from pathlib import Path

import jinja2

from thallo import task

HERE = Path(__file__).parent
NAMES = ["email.message", "zipfile", "importlib.metadata", "importlib.resources", "zoneinfo", "tempfile", "shop.post"]


@task
def late(ctx):
    # The build cannot see what these names will be, so it is the job that imports them.
    message, zipfile, metadata, resources, zoneinfo, tempfile, carrier = (
        importlib.import_module(name) for name in NAMES
    )
    mail = message.EmailMessage()
    mail["Subject"] = "Zoë"
    with tempfile.TemporaryFile() as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("ä.txt", "packed")
        unpacked = archive.read("ä.txt").decode()
    pages = jinja2.Environment(loader=jinja2.PackageLoader("shop"))
    return {
        "email": mail.as_string().strip(),
        "zipfile": unpacked,
        "encoding": "日本".encode("shift_jis").hex(),
        "version": metadata.version("jinja2") == jinja2.__version__,
        "resource": resources.files("shop").joinpath("rates.json").read_text(),
        "beside": (HERE.parent / "sql" / "orders.sql").read_text(),
        "template": pages.get_template("mail.txt").render(name="Ada"),
        "summer": datetime(2030, 7, 1, tzinfo=zoneinfo.ZoneInfo("Europe/Paris")).isoformat(),
        "own": carrier.NAME,
    }


@task
def optional(ctx):
    try:
        from PIL import Image
    except ImportError:
        return "no Pillow"
    return Image.__name__


@task
def packed(ctx):
    root = HERE.parent
    own = [os.path.relpath(f"{folder}/{name}", root) for folder, _, names in os.walk(root) for name in names]
    packages = [name for name in os.listdir(Path(jinja2.__file__).parent.parent) if "-" not in name]
    return {"data": sorted(name for name in own if not name.endswith(".py")), "packages": sorted(packages)}


@task
def edited(ctx):
    return "before"


@task
def moved(ctx):
    raise ValueError("below the edit")
