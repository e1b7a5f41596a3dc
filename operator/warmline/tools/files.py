"""From a path to text or JSON objects, within limits on size.

The libraries that read files are imported where they are used, here and in `table`: the operator's image lacks them.
"""

import io
import json
import re
import tarfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

from warmline.errors import InputError, quote

MAX_BYTES = 128 * 2**20
MAX_LINES = 2_000_000
MAX_ARCHIVE_ENTRIES = 10_000

# Digits and separators are the same in every Windows code page, so one stands for all.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_DATA_FILE = re.compile(r"(?!\.|readme|licen[cs]e|notice).*\.(csv|tsv|txt|json|jsonl|ndjson|log(\.\d+)?)(\.gz)?")
_JSON_START = re.compile(r"(?:\s+|(?:#|//|```).*)*+(?:\{|(\[)\s*[{\]])")
_BETWEEN_OBJECTS = re.compile(r"(?:[\s,]+|(?:#|//|```).*)*")

# Each with the line that it starts on.
Objects = Iterator[tuple[int, dict[str, Any]]]


class TooLargeError(InputError):
    pass


@dataclass(frozen=True, slots=True)
class Document:
    # How messages call it.
    name: str
    # Lines end in \n, whatever they ended in.
    text: str


def read_bytes(path: Path, max_bytes: int = MAX_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > max_bytes:
        raise too_large(path, max_bytes)
    return data


def too_large(path: Path, max_bytes: int) -> TooLargeError:
    return TooLargeError(f"{path}: over the limit of {max_bytes / 2**20:g} MiB, which holds after unpacking too")


def is_data_file(name: str) -> bool:
    """Which files of an archive or a folder are read."""
    return _DATA_FILE.fullmatch(PurePosixPath(name).name.lower()) is not None


def read_document(path: Path, max_bytes: int = MAX_BYTES) -> Document:
    """The file itself, or the only data file of an archive."""
    documents = read_documents(path, max_bytes)
    if len(documents) > 1:
        raise InputError(f"{path}: the archive has {len(documents)} files; unpack it, and give one")
    return documents[0]


def read_documents(path: Path, max_bytes: int = MAX_BYTES) -> list[Document]:
    """The file itself, or each data file of an archive. The limits hold for all of them together."""
    import chardet
    from xopen import xopen

    def unpack(file: IO[bytes], most: int) -> bytes:
        if len(data := xopen(file, "rb", threads=0).read(most + 1)) > most:
            raise too_large(path, max_bytes)
        return data

    contents, bytes_left = [], max_bytes
    try:
        for name, file in _members(str(path), unpack(io.BytesIO(read_bytes(path, max_bytes)), max_bytes)):
            contents.append((name, unpack(file, bytes_left)))
            bytes_left -= len(contents[-1][1])
    except InputError:
        raise
    # Each compression and each kind of archive has errors of its own.
    except Exception as error:
        raise InputError(f"{path}: cannot be unpacked ({error}); it may be damaged or cut short") from error

    documents = []
    for name, data in contents:
        text = data.decode(chardet.detect(data, include_encodings=_ENCODINGS)["encoding"] or "utf-8", "replace")
        if "\0" in text:
            raise InputError(f"{name}: this is not a text file; save or export it as text, such as CSV")
        # Files that were joined have byte-order marks in the middle.
        documents.append(Document(name, re.sub(r"\r\r?\n?", "\n", text.replace("\ufeff", ""))))
    if not documents:
        raise InputError(f"{path}: the archive has no file that ends in .csv, .tsv, .txt, .json, .jsonl or .log")
    if sum(document.text.count("\n") for document in documents) > MAX_LINES:
        raise TooLargeError(f"{path}: over the limit of {MAX_LINES:,} lines")
    return documents


def _members(name: str, data: bytes) -> Iterator[tuple[str, IO[bytes]]]:
    file = io.BytesIO(data)
    if data.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(file) as archive:
            if {"xl/workbook.xml", "content.xml"} & set(archive.namelist()):
                raise InputError(f"{name}: this is a spreadsheet; save the sheet as CSV")
            for count, entry in enumerate(archive.infolist(), 1):
                _check_entries(name, count)
                if not entry.is_dir() and is_data_file(entry.filename):
                    yield f"{name}:{entry.filename}", archive.open(entry)
    elif tarfile.is_tarfile(file):
        with tarfile.open(fileobj=file, mode="r:") as tar:
            for count, member in enumerate(tar, 1):
                _check_entries(name, count)
                if member.isfile() and is_data_file(member.name) and (content := tar.extractfile(member)):
                    yield f"{name}:{member.name}", content
    else:
        yield name, io.BytesIO(data)


def _check_entries(name: str, count: int) -> None:
    if count > MAX_ARCHIVE_ENTRIES:
        raise TooLargeError(f"{name}: over the limit of {MAX_ARCHIVE_ENTRIES:,} files in an archive")


def is_json(document: Document) -> bool:
    return _JSON_START.match(document.text) is not None


def read_objects(document: Document) -> Objects:
    """Objects that follow each other, or those of one array. Numbers stay text, as a table's cells are."""
    text, decoder = document.text.rstrip(), json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
    start = _JSON_START.match(text)
    at, end = (start.end(1), len(text.removesuffix("]"))) if start and start[1] else (0, len(text))
    line, counted_to = 1, 0
    while (between := _BETWEEN_OBJECTS.match(text, at)) and (at := between.end()) < end:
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
