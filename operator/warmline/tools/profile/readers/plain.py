"""Reads a plain table of batch sizes with their latencies or throughputs, alone or in a profile of Nexus."""

import re
from dataclasses import replace

from warmline.errors import InputError, format_lines
from warmline.tools.files import Document
from warmline.tools.profile.flags import MAX_BATCH
from warmline.tools.profile.format import MAX_SECONDS, Point
from warmline.tools.profile.readers.common import (
    BATCH,
    HARDWARE,
    MODEL,
    Reading,
    ReadOptions,
    bare_name,
    choose_rows,
    only_value,
    read_times_s,
    read_within,
    refuse_mixed_runs,
    unit_of,
)
from warmline.tools.table import MISSING, SECONDS_OF_WORD, UNIT_S, Column, Table, read_table, words_of

_NOT_MEASURED = MISSING | {"oom", "out of memory", "failed", "error"}

# Columns' names, in lower case with a space between words, and without their unit of time.
_TIME = r"((batch|inference|total) )?(latency|lat)|(batch |inference )?time"
_MEAN = rf"(mean|avg|average)( ({_TIME}))?|({_TIME}) (mean|avg|average)"
_MEDIAN = rf"(median|p50)( ({_TIME}))?|({_TIME}) (median|p50)"
_SPREAD = rf"(({_TIME}) )?(std|stdev|std ?dev)( ({_TIME}))?"
_ITEMS = r"(?:item|image|img|sample|frame|inference|infer|request|req)s?"
_RATE = re.compile(
    rf"throughput|[fqri]ps|(?:throughput )?(?:(batches)|{_ITEMS})(?: per (s|sec|second|min|minute)|(?<=s) (?:s|sec))"
)


def is_known_name(name: str) -> bool:
    return re.fullmatch(rf"{BATCH}|inferences per second|mean\b.*", " ".join(words_of(name))) is not None


def read_batch_table(table: Table, options: ReadOptions) -> Reading:
    batch, latency = _find_batch(table, options), _find_latency(table, options)
    if batch is latency:
        raise table.fault(f"{batch.label} cannot be both the batch size and the latency")
    if not (rows := _measured_rows(latency)):
        raise table.fault(f"{latency.label} has no measurements")
    lacking = set(latency.lines) - set(latency.only(rows).lines)
    notes = [f"Rows without a measurement are left out: {format_lines(lacking)}."] if lacking else []
    table, batch, latency = table.only(rows), batch.only(rows), latency.only(rows)

    sizes = read_within(batch, 1, MAX_BATCH, options.decimal)
    spreads = [each for each in table.columns if re.fullmatch(_SPREAD, bare_name(each)) and "%" not in each.name]
    refuse_mixed_runs(table, (each for each in table.columns if each not in (batch, latency, *spreads)), sizes)
    spreads_s: dict[int, float] = {}
    if rate := _RATE.fullmatch(latency.plain_name):
        if options.latency_unit:
            raise table.fault(f"{latency.label} is a rate; leave out --latency-unit")
        counts, per_s = [1.0] * len(sizes) if rate[1] else sizes, SECONDS_OF_WORD[rate[2] or "s"]
        rates = read_within(latency, 1e-3, 1e9, options.decimal)
        times_s = [min(count * per_s / each, MAX_SECONDS) for count, each in zip(counts, rates, strict=True)]
        counted = "" if rate[1] else " It is taken to count items. If it counts batches, call it batches/s."
        notes.append(f"Latency is worked out from {latency.label}, for one batch at a time.{counted}")
    else:
        given_s = UNIT_S[options.latency_unit] if options.latency_unit else None
        if re.search(r"\bper (s|sec|second|min)\b|throughput|s (s|sec)$", latency.plain_name):
            raise table.fault(f"{latency.label} may count neither items nor batches; call it items/s or batches/s")
        if given_s and unit_of(latency) not in (None, given_s):
            raise table.fault(f"{latency.label} has another unit than --latency-unit; correct one of them")
        times_s = read_times_s(latency, given_s, options.decimal)
        if options.latency_column is None and bare_name(latency) == "time":
            notes.append(f"The time in {latency.label} is taken as one batch's. If it is not, give --latency-column.")
        if len(spreads) == 1:
            given = spreads[0].only(_measured_rows(spreads[0]))
            values_s = read_times_s(given, unit_of(latency) or given_s, options.decimal, least_s=0)
            spreads_s = dict(zip(given.lines, values_s, strict=True))
    points = [
        Point(batch_size=size, latency_s=time_s, spread_s=spreads_s.get(line))
        for size, time_s, line in zip(sizes, times_s, latency.lines, strict=True)
    ]
    return Reading(points, notes, model=only_value(table, MODEL), hardware=only_value(table, HARDWARE))


def _measured_rows(column: Column) -> list[int]:
    return [row for row, cell in enumerate(column.cells) if cell.lower() not in _NOT_MEASURED]


def _find_batch(table: Table, options: ReadOptions) -> Column:
    if options.batch_column is not None:
        return table.column(options.batch_column, "--batch-column")
    if len(table.columns) == 2 and not table.columns[0].name:
        return table.columns[0]
    if len(found := table.named(BATCH)) != 1:
        cause = "several columns may be the batch size" if found else "it lacks the batch size"
        raise table.fault(f"{cause}; call one column batch_size, or name it with --batch-column")
    return found[0]


def _find_latency(table: Table, options: ReadOptions) -> Column:
    """The mean if there is one, then a plain latency or time, then the median, then a throughput."""
    if options.latency_column is not None:
        return table.column(options.latency_column, "--latency-column")
    if len(table.columns) == 2 and not table.columns[1].name:
        return table.columns[1]
    # A column may be named by its unit alone, as in `ms`.
    names = [(bare_name(each) or ("latency" if each.words else ""), each) for each in table.columns]
    choices = [[each for name, each in names if re.fullmatch(kind, name)] for kind in (_MEAN, _TIME, _MEDIAN)]
    found = next(filter(None, choices), table.named(_RATE.pattern))
    if len(found) != 1:
        cause = "several columns may be the latency" if found else "it lacks a batch's mean latency"
        raise table.fault(
            f"{cause}; call that column latency_ms, or name it with `warmline profile` --latency-column. "
            "For a throughput, call it items/s or batches/s"
        )
    return found[0]


_NEXUS_HEADING = re.compile(r"(?im)^[^\w\n]{0,20}(forward|preprocess|postprocess) latency[^\w\n]{0,200}$")
# As in caffe:vgg16:1.
_NEXUS_MODEL = re.compile(r"\w+:[^:\s]+:\d[\w:]*")


def is_nexus(document: Document) -> bool:
    return any(heading[1].lower() == "forward" for heading in _NEXUS_HEADING.finditer(document.text))


def read_nexus(document: Document, options: ReadOptions) -> Reading:
    """A plain table, between a preamble and two times on the CPU."""
    preamble, *parts = _NEXUS_HEADING.split(document.text)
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
    if (at := next((index for index, line in enumerate(lines) if _NEXUS_MODEL.fullmatch(line)), None)) is not None:
        reading = replace(reading, model=lines[at], hardware=next(iter(lines[at + 1 :]), None))
    return replace(
        reading,
        preprocess_s=_mean_s(sections.get("preprocess"), options),
        postprocess_s=_mean_s(sections.get("postprocess"), options),
    )


def _mean_s(section: Document | None, options: ReadOptions) -> float | None:
    if section is None:
        return None
    column = _find_latency(read_table(section, is_known_name), ReadOptions())
    return round(read_times_s(column, None, options.decimal, least_s=0)[0], 12)
