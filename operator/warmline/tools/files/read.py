"""A table from a document of either form."""

from collections.abc import Callable

from warmline.tools.files.delimited import read_delimited
from warmline.tools.files.files import Document
from warmline.tools.files.json_rows import is_json, read_objects, table_of_objects
from warmline.tools.files.table import Table


def read_table(document: Document, is_known_name: Callable[[str], bool]) -> Table:
    if is_json(document):
        return table_of_objects(document.name, read_objects(document))
    return read_delimited(document, is_known_name)
