"""Writes the generated pages of docs/reference/. Each `NAME.md` here is the prose around the tables of `NAME.py`."""
