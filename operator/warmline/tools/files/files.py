"""From a path to text: compression, archives, encodings and the size limit."""

import bz2
import gzip
import io
import json
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from warmline.errors import InputError

MAX_BYTES = 128 * 2**20
MAX_LINES = 2_000_000
MAX_ARCHIVE_ENTRIES = 10_000

_DATA_SUFFIXES = {".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".log"}
_NOT_DATA = re.compile(r"\.|readme|licen[cs]e|notice", re.IGNORECASE)
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, RuntimeError)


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
        # A pipe has no size, so the read is bounded as well.
        if path.stat().st_size <= max_bytes:
            with path.open("rb") as file:
                if len(data := file.read(max_bytes + 1)) <= max_bytes:
                    return data
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    raise too_large(path, max_bytes)


def too_large(path: Path, max_bytes: int) -> TooLargeError:
    return TooLargeError(f"{path}: over the limit of {max_bytes / 2**20:g} MiB, which holds after unpacking too")


def read_document(path: Path, max_bytes: int = MAX_BYTES) -> Document:
    """The file itself, or the only data file of an archive."""
    documents = read_documents(path, max_bytes)
    if len(documents) > 1:
        raise InputError(f"{path}: the archive has {len(documents)} files; unpack it, and give one")
    return documents[0]


def read_documents(path: Path, max_bytes: int = MAX_BYTES) -> list[Document]:
    """The file itself, or each data file of an archive. The limits hold for all of them together."""
    data = read_bytes(path, max_bytes)
    documents, bytes_left, lines_left = [], max_bytes, MAX_LINES
    try:
        data = _decompress(data, max_bytes)
        if len(data) > max_bytes:
            raise too_large(path, max_bytes)
        for name, packed in _members(str(path), data, max_bytes):
            content = _decompress(packed, bytes_left)
            if (bytes_left := bytes_left - max(len(content), len(packed))) < 0:
                raise too_large(path, max_bytes)
            documents.append(Document(name, _decode(name, content)))
            if (lines_left := lines_left - documents[-1].text.count("\n")) < 0:
                raise TooLargeError(f"{path}: over the limit of {MAX_LINES:,} lines")
    except _DAMAGE as error:
        raise InputError(f"{path}: cannot be unpacked ({error}); it may be damaged or cut short") from error
    if not documents:
        raise InputError(f"{path}: the archive has no file that ends in {', '.join(sorted(_DATA_SUFFIXES))}")
    return documents


def _decompress(data: bytes, max_bytes: int) -> bytes:
    """Stops one byte past the limit."""
    if data.startswith(b"\x1f\x8b"):
        return gzip.open(io.BytesIO(data)).read(max_bytes + 1)
    if data.startswith(b"BZh") and data[4:10] == b"1AY&SY":
        return bz2.open(io.BytesIO(data)).read(max_bytes + 1)
    if data.startswith(b"\xfd7zXZ\x00"):
        return lzma.open(io.BytesIO(data)).read(max_bytes + 1)
    return data


def _members(name: str, data: bytes, max_bytes: int) -> Iterator[tuple[str, bytes]]:
    if data.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if {"xl/workbook.xml", "content.xml"} & set(archive.namelist()):
                raise InputError(f"{name}: this is a spreadsheet; save the sheet as CSV")
            for count, entry in enumerate(archive.infolist(), 1):
                _check_entries(name, count)
                if not entry.is_dir() and _is_data(entry.filename):
                    yield f"{name}:{entry.filename}", archive.open(entry).read(max_bytes + 1)
    elif data[257:263] in (b"ustar\x00", b"ustar "):
        with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as tar:
            for count, member in enumerate(tar, 1):
                _check_entries(name, count)
                if member.isfile() and _is_data(member.name) and (file := tar.extractfile(member)):
                    yield f"{name}:{member.name}", file.read(max_bytes + 1)
    else:
        yield name, data


def _check_entries(name: str, count: int) -> None:
    if count > MAX_ARCHIVE_ENTRIES:
        raise TooLargeError(f"{name}: over the limit of {MAX_ARCHIVE_ENTRIES:,} files in an archive")


def _is_data(member: str) -> bool:
    path = PurePosixPath(member.lower().removesuffix(".gz"))
    return path.suffix in _DATA_SUFFIXES and not _NOT_DATA.match(path.name)


def _decode(name: str, data: bytes) -> str:
    try:
        # It knows the byte-order marks, and UTF-16 without one.
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        # What a spreadsheet on Windows saves. Digits and separators are the same in every such code page.
        text = data.decode("cp1252", errors="replace")
    if "\0" in text:
        raise InputError(f"{name}: this is not a text file; save or export it as text, such as CSV")
    # Files that were joined have byte-order marks in the middle too.
    text = text.replace("\ufeff", "").replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    # Text that was copied out of Markdown. The lines stay, so that their numbers do.
    return re.sub(r"(?m)^```\w*$", "", text) if text.startswith("```") else text
