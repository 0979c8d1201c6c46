"""Builds a Python project as a user would."""

import os
import subprocess
import sys

from .node import BINARY, GUESTS


def build_plugin(folder):
    """Gives the plugin's file, which is named after the folder."""
    # The build compiles the plugin to check it. With the nodes' cache, the node need not compile it again.
    (folder / "thallo.toml").write_text(f'[loader]\ncache_dir = "{GUESTS / "cache"}"\n')
    subprocess.run([BINARY, "plugin", "build"], cwd=folder, env=os.environ | {"VIRTUAL_ENV": sys.prefix}, check=True)
    return folder / f"{folder.name}.wasm"
