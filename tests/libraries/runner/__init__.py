"""Runs real libraries in real plugins against local servers. tests/libraries/README.md describes it."""
