"""Turns cases into a plugin's project, as a user would make it."""

from .js import JsProject
from .project import BuildFailed, Project
from .python import PythonProject
from .rust import RustProject

__all__ = ["PROJECTS", "BuildFailed", "Project"]

PROJECTS: dict[str, type[Project]] = {"python": PythonProject, "js": JsProject, "rust": RustProject}
