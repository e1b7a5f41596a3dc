"""Reads JSON, and makes a table of objects: one a line, or all in one array."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from warmline.errors import InputError, quote
from warmline.tools.files.files import Document
from warmline.tools.files.table import Column, Table

_BETWEEN_VALUES = re.compile(r"(?:[\s,]+|(?:#|//).*)*")
_START = re.compile(r"(?:\s+|(?:#|//).*)*+(?:\{|(\[)\s*[{\]])")
_MAX_KEYS = 200


def is_json(document: Document) -> bool:
    return _START.match(document.text) is not None


def read_objects(document: Document) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object with its first line. Numbers stay text, so that they are read as any other cell is."""
    text, decoder = document.text.rstrip(), json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
    start = _START.match(text)
    at, end = (start.end(1), len(text.removesuffix("]"))) if start and start[1] else (0, len(text))
    line, counted_to = 1, 0
    while (between := _BETWEEN_VALUES.match(text, at)) and (at := between.end()) < end:
        line, counted_to = line + text.count("\n", counted_to, at), at
        try:
            value, at = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            since = f", in the object that starts on line {line}" if error.lineno != line else ""
            raise InputError(f"{document.name}, line {error.lineno}: not valid JSON ({error.msg}){since}") from error
        except RecursionError as error:
            raise InputError(f"{document.name}, line {line}: the JSON is nested too deeply") from error
        if not isinstance(value, dict):
            raise InputError(f"{document.name}, line {line}: {quote(value)} is not a JSON object")
        yield line, value


def table_of_objects(source: str, objects: Iterable[tuple[int, dict[str, Any]]]) -> Table:
    """Keys become columns. Nested values are left out."""
    lines: list[int] = []
    cells: dict[str, list[str]] = {}
    for line, fields in objects:
        for key, value in fields.items():
            if key not in cells and isinstance(value, str):
                if len(cells) == _MAX_KEYS:
                    raise InputError(f"{source}, line {line}: over the limit of {_MAX_KEYS} different keys")
                cells[key] = [""] * len(lines)
        for key, column in cells.items():
            value = fields.get(key)
            column.append(value.strip() if isinstance(value, str) else "")
        lines.append(line)
    if not cells:
        raise InputError(f"{source}: there are no rows of data")
    columns = [Column(source, number, key, column, lines) for number, (key, column) in enumerate(cells.items(), 1)]
    return Table(source, lines[0], columns)
