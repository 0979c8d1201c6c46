"""Where the guest finds its files, both during the build and in a node. componentize-py chooses the names."""

STANDARD_LIBRARY = "/python"
SDK = "/0"
PROJECT = "/1"
PACKAGES = "/2"
# `sys.pycache_prefix`. It also holds the three below.
BYTECODE = "/3"
# Sources for the guest to compile during the build.
UNCOMPILED = "uncompiled"
# What the guest tells the build.
REPORT = "report.json"
# Lists the project's files that have changed since the snapshot.
EDITED = "edited"
