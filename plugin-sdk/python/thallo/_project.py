"""Tells the project's own files from those of its libraries."""

import sys

# Where componentize-py shows them to the guest. thallo_loader.layout says what each folder holds.
FOLDER, _PACKAGES = "/1/", "/2/"
PACKED_FOLDERS = ("/0", "/1", "/2", "/3", "/python")


def holds(file: object) -> bool:
    return isinstance(file, str) and file.startswith(FOLDER)


def is_packaged(file: object) -> bool:
    return isinstance(file, str) and file.startswith(_PACKAGES)


def loaded_modules() -> dict[str, str]:
    """The file of each loaded module that has one, or its folder. They come in the order that they finished loading."""
    found = {}
    for name, module in list(sys.modules.items()):
        try:
            # This does not wake a module that loads itself at first use.
            spec = object.__getattribute__(module, "__spec__")
            found[name] = spec.origin or f"{spec.submodule_search_locations._path[0]}/"
        except (AttributeError, IndexError):
            continue
    return found
