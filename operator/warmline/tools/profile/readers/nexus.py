"""Reads a profile of the Nexus serving system: a plain table, between a preamble and two times on the CPU."""

import re
from dataclasses import replace

from warmline.errors import InputError
from warmline.tools.files import Document
from warmline.tools.profile.readers.common import Reading, ReadOptions, choose_rows, read_times_s
from warmline.tools.profile.readers.plain import find_latency, is_known_name, read_batch_table
from warmline.tools.table import read_table

_HEADING = re.compile(r"(?im)^[^\w\n]{0,20}(forward|preprocess|postprocess) latency[^\w\n]{0,200}$")
# As in caffe:vgg16:1.
_MODEL = re.compile(r"\w+:[^:\s]+:\d[\w:]*")


def is_nexus(document: Document) -> bool:
    return any(heading[1].lower() == "forward" for heading in _HEADING.finditer(document.text))


def read_nexus(document: Document, options: ReadOptions) -> Reading:
    preamble, *parts = _HEADING.split(document.text)
    sections, lines_before = {}, preamble.count("\n")
    for heading, text in zip(parts[::2], parts[1::2], strict=True):
        if heading.lower() in sections:
            raise InputError(
                f"{document.name}, line {lines_before + 1}: a second {heading} latency; keep one profile in a file"
            )
        # Empty lines stand for what came before, so that messages give the file's own line.
        sections[heading.lower()] = Document(document.name, "\n" * lines_before + text)
        lines_before += text.count("\n")

    reading = read_batch_table(choose_rows(read_table(sections["forward"], is_known_name), options), options)
    lines = [line for raw in preamble.split("\n") if (line := raw.strip(" \t,;|\"'"))]
    if (at := next((index for index, line in enumerate(lines) if _MODEL.fullmatch(line)), None)) is not None:
        reading = replace(reading, model=lines[at], hardware=next(iter(lines[at + 1 :]), None))
    return replace(
        reading,
        preprocess_s=_mean_s(sections.get("preprocess"), options),
        postprocess_s=_mean_s(sections.get("postprocess"), options),
    )


def _mean_s(section: Document | None, options: ReadOptions) -> float | None:
    if section is None:
        return None
    column = find_latency(read_table(section, is_known_name), ReadOptions())
    return round(read_times_s(column, None, options.decimal, least_s=0)[0], 12)
