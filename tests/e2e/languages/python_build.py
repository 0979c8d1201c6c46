"""The choices of the Python build that need no guest. python.rs runs this, with the SDK on the path."""

import ast
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from thallo_build import archive, outline
from thallo_build.libraries import Libraries
from thallo_build.project import Project
from thallo_build.tools import BuildError
from thallo_loader import late_imports

ELF, WASM = "\x7fELF", "\0asm"


class InFolder(unittest.TestCase):
    def setUp(self):
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(mock.patch.dict(os.environ, XDG_CACHE_HOME=str(self.root / "cache")))

    def write(self, folder, files):
        for name, text in files.items():
            (self.root / folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / folder / name).write_text(text)
        return self.root / folder

    def project(self, source, files=None, manifest=""):
        return Project(self.write("project", {"plugin.py": source, "pyproject.toml": manifest, **(files or {})}))


class ProjectFiles(InFolder):
    def test_only_the_modules_that_the_code_names_are_packed(self):
        names = ["a.py", "b.py", "c.py", "shop/x.py", "steps/y.py", "local_settings.py", "tests/test_a.py"]
        source = "import os; import a as x, b\ndef f(n):\n    from shop.x import y\n    load(f'steps.{n}')"
        project = self.project(source, dict.fromkeys(names, "") | {"a.py": "import \\\n  c"})
        self.assertEqual(list(project.files), ["a.py", "b.py", "c.py", "plugin.py", "shop/x.py", "steps/y.py"])

    def test_a_data_file_is_packed_if_a_string_names_it_or_its_folder(self):
        wanted = ["de.po", "fonts/a/b.ttf", "q/one.sql", "rates.csv", "static/logo.png", "templates/a.html"]
        others = ["data/customers.csv", "notes.txt", "static/other.png", "orders"]
        source = """'rates.csv', 'fonts', '*.sql', f'{here}/static/logo.png', f'{lang}.po', f'{n}s'
row['data'], row.get('data'), {'data': 1}, '/data', f'/data/{n}.csv'"""
        project = self.project(source, dict.fromkeys(wanted + others, ""))
        self.assertEqual(sorted(set(project.files) - {"plugin.py"}), wanted)

    def test_what_may_be_secret_stays_out_though_the_code_names_it(self):
        files = {".env": "", "app/a.db": "", "app/b": "SQLite format 3", "app/credentials.json": "", "app/own.yaml": ""}
        files |= {"app/c.pem": "-----BEGIN RSA PRIVATE KEY-----", "app/ca.pem": "-----BEGIN CERTIFICATE-----"}
        files |= {"app/__init__.py": "", "app/.netrc": "", "app/old.wasm": "", "thallo.toml": "", ".gitignore": "own.*"}
        folder = self.write("project", files)
        (folder / "app/innocent.txt").symlink_to("../.env")
        subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
        project = self.project("import app\n'.env', 'thallo.toml'")
        self.assertEqual(list(project.files), ["app/__init__.py", "app/ca.pem", "plugin.py"])
        self.assertEqual(project.left_out["app/own.yaml"], "git ignores it")
        self.assertEqual(project.left_out[".env"], "it is hidden")

    def test_include_and_exclude_overrule_the_build(self):
        files = dict.fromkeys(["zip.db", "extra/a.py", "templates/a", "templates/draft"], "")
        manifest = "[tool.thallo]\ninclude = ['*.db', 'extra']\nexclude = ['**/draft']"
        project = self.project("", files, manifest)
        self.assertEqual(list(project.files), ["extra/a.py", "plugin.py", "templates/a", "zip.db"])

    def test_a_wrong_setting_is_named(self):
        for setting, cause in [
            ("includes = []", "no key `includes`"),
            ("include = 'a'", "must be a list"),
            ("include = ['../a']", "outside the project"),
            ("include = ['a**']", "must stand alone"),
            ("include = ['missing.csv']", "matches no file"),
        ]:
            with self.assertRaisesRegex(BuildError, cause):
                self.project("", manifest=f"[tool.thallo]\n{setting}")


class Packages(InFolder):
    def install(self, name, files, requires=(), info=None):
        metadata = f"Name: {name}\nVersion: 1\n" + "".join(f"Requires-Dist: {it}\n" for it in requires)
        files |= {f"{name}-1.dist-info/{key}": text for key, text in {"METADATA": metadata, **(info or {})}.items()}
        self.write("site", {**files, f"{name}-1.dist-info/RECORD": "".join(f"{it},,\n" for it in files)})

    def libraries(self, source, manifest=""):
        project = self.project(source, manifest=manifest)
        stdlib = [it for it in sys.path if "site-packages" not in it]
        with mock.patch.object(sys, "path", [str(self.root / "site"), str(self.root / "shared"), *stdlib]):
            return Libraries(project, self.root)

    def test_a_library_brings_its_requirements_drivers_and_plugins_but_no_tools(self):
        source = "import pytest, PIL, fast\ndef connect(): __import__('driver')"
        self.install("orm", {"orm/__init__.py": source}, ["Base_Lib>=1", "unused; extra == 'x'", "pillow"])
        self.install("dialect", {"dialect.py": ""}, info={"entry_points.txt": "[orm.dialects]\na = dialect"})
        self.install("pillow", {"PIL/__init__.py": "", "PIL/_imaging.abi3.so": ELF})
        self.install("fast", {"fast/fast.abi3.so": ELF}, info={"WHEEL": "Generator: maturin (1.0)"})
        for name in ("base_lib", "driver", "pytest", "unused", "declared"):
            self.install(name, {f"{name}.py": ""})
        libraries = self.libraries("import orm", "[project]\ndependencies = ['Declared[a] ~= 1.0', 'pytest']")
        self.assertEqual([it.name for it in libraries.packed], ["base-lib", "declared", "dialect", "driver", "orm"])
        self.assertEqual(libraries.left_out, ["pillow"])

    def test_a_wasi_extension_is_used_and_one_for_this_machine_is_dropped(self):
        self.install("numpy", {"numpy/core.cpython-314-wasm32-wasi.so": WASM})
        self.install("yaml", {"yaml/__init__.py": "", "yaml/_yaml.cpython-311-x86_64-linux-gnu.so": ELF})
        files = [name for name in self.libraries("import numpy, yaml").files if "-info/" not in name]
        self.assertEqual(files, ["numpy/core.cpython-314-wasm32-wasi.so", "yaml/__init__.py"])

    def test_an_editable_package_is_taken_from_its_source(self):
        self.write("shared", {"billing/__init__.py": "", "billing/a.json": "", "billing/a.key": "", "notes.txt": ""})
        origin = {"direct_url.json": '{"dir_info": {"editable": true}}'}
        self.install("ours", {"_ours.pth": str(self.root / "shared")}, info=origin)
        files = [name for name in self.libraries("import billing").files if "-info/" not in name]
        self.assertEqual(files, ["billing/__init__.py", "billing/a.json"])

    def test_the_same_files_make_the_same_archive(self):
        folder = self.write("files", {"a": "1", "b": "2"})
        archive.add(self.root / "first", {name: folder / name for name in "ab"})
        os.utime(folder / "a", (1e9, 1e9))
        archive.add(self.root / "second", {name: folder / name for name in "ba"})
        self.assertEqual((self.root / "first").read_bytes(), (self.root / "second").read_bytes())


class LateImports(unittest.TestCase):
    def test_an_import_is_optional_only_where_the_code_expects_it_to_fail(self):
        for body, expected in [
            ("import a", [False]),
            ("importlib.import_module('a')", [False]),
            ("try: import a\n except ImportError: import b", [True, True]),
            ("try: import a\n except Exception: a = None", [True]),
            ("try: import a; a.work()\n except Exception: log()", [False]),
            ("with suppress(ModuleNotFoundError): import a", [True]),
            ("if TYPE_CHECKING: import a", []),
            ("if sys.platform == 'win32': import a", []),
        ]:
            found = late_imports.find(ast.parse(f"def f():\n {body}"))
            self.assertEqual([is_optional for _, _, is_optional in found], expected, body)


class Edits(unittest.TestCase):
    SOURCE = "X = 1\n@task\ndef job(a=1):\n return 2\ndef setup():\n return 3\nclass C:\n def m(self):\n  return 4\n"

    def is_same(self, old, new):
        self.assertIn(old, self.SOURCE)
        return outline.is_same(self.SOURCE.encode(), self.SOURCE.replace(old, new).encode(), [("setup", 5)])

    def test_a_snapshot_outlives_edits_to_functions_that_did_not_run(self):
        for old, new in [("return 2", "b = 5\n return lambda: b"), ("return 4", "pass"), ("X = 1", "# note\nX = (1)")]:
            self.assertTrue(self.is_same(old, new), new)

    def test_any_edit_that_top_level_code_could_notice_needs_a_new_snapshot(self):
        for old, new in [
            ("X = 1", "X = 2"),
            ("a=1", "a=2"),
            ("@task", "@other"),
            ("def job", "async def job"),
            ("return 3", "return 5"),
            ("return 2", "yield 2"),
            ("return 2", "'A docstring.'"),
            ("return 2", "import numpy"),
            ("return 2", "await x"),
            ("return 2", "return ("),
            ("return 4", "return super().m()"),
            ("return 4", "return 4\n def n(self): pass"),
        ]:
            self.assertFalse(self.is_same(old, new), new)


if __name__ == "__main__":
    unittest.main()
