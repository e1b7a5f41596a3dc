"""Reads a config.pbtxt through Triton's own protobuf schema."""

import re
from pathlib import Path
from typing import Any

from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2

from warmline.errors import InputError, quote
from warmline.tools.files import Document, read_document

MAX_BYTES = 2**20

_STRING_OR_COMMENT = r""""(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?|#.*"""
_PLACEHOLDER = re.compile(rf"{_STRING_OR_COMMENT}|(?:\b(\w+)\s*+:\s*+(?:\[\s*+)?)?(\$\{{[^}}\n]{{0,200}}\}})")
# Placeholders in these change nothing about capacity, and a real value stands in for them.
_STAND_INS = {"data_type": "TYPE_FP32", "dims": "1", "shape": "1"}
_UNKNOWN_FIELD = re.compile(r'has no field named "(\w+)"')


def read_model_config(path: Path) -> tuple[Any, list[str]]:
    """Triton's ModelConfig, and notes. `path` is the file, or the model's folder."""
    return parse_model_config(read_document(path / "config.pbtxt" if path.is_dir() else path, MAX_BYTES))


def parse_model_config(document: Document) -> tuple[Any, list[str]]:
    text, notes = _fill_placeholders(document), []
    try:
        config = _parse(document.name, text, skip_unknown=False)
    except InputError as strict:
        if not (unknown := _UNKNOWN_FIELD.search(str(strict))):
            raise
        config = _parse(document.name, text, skip_unknown=True)
        if not config.ListFields():
            raise
        place = str(strict).partition(": not a model")[0]
        notes.append(
            f"{place}: {quote(unknown[1])} is misspelt, or newer than the installed tritonclient. "
            "It was skipped, with any other unknown field."
        )
    if not config.ListFields():
        raise InputError(f"{document.name}: there are no settings in it")
    if config.max_batch_size < 0:
        raise InputError(f"{document.name}: max_batch_size is {config.max_batch_size}; it must be 0 or more")
    return config, notes


def _parse(name: str, text: str, *, skip_unknown: bool) -> Any:
    try:
        return text_format.Parse(text, model_config_pb2.ModelConfig(), allow_unknown_field=skip_unknown)
    except text_format.ParseError as error:
        # The library's message starts with the place, and may repeat the whole line.
        cause = re.sub(r"^\d+:\d+ : ('.*': )?", "", str(error))[:200].rstrip(".")
        line = error.GetLine() or text.rstrip().count("\n") + 1
        raise InputError(f"{name}, line {line}: not a model configuration that Triton reads ({cause})") from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{name}: not a model configuration that Triton reads ({str(error)[:200]})") from error


def _fill_placeholders(document: Document) -> str:
    """Those inside strings are harmless. One that stands for a setting is not guessed."""
    lacking: dict[str, int] = {}

    def fill(found: re.Match[str]) -> str:
        field, placeholder = found.groups()
        if field in _STAND_INS:
            return found[0].replace(placeholder, _STAND_INS[field])
        if placeholder and len(lacking) < 10:
            lacking.setdefault(placeholder, found.start(2))
        return found[0]

    text = _PLACEHOLDER.sub(fill, document.text)
    if lacking:
        lines = {name: document.text.count("\n", 0, at) + 1 for name, at in lacking.items()}
        listed = ", ".join(f"{name} (line {line})" for name, line in lines.items())
        raise InputError(f"{document.name}: this template lacks values for {listed}; fill them in")
    return text
