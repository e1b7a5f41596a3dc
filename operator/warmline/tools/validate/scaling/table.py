"""Reads a table of benchmark runs: a row a run, with its GPUs, what it measured, and how it was set up."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from warmline.errors import InputError, format_lines, quote
from warmline.tools.files import read_document
from warmline.tools.table import MISSING, Column, DecimalMark, Table, is_numeric, read_numbers, read_table, split_units
from warmline.tools.validate.scaling import names
from warmline.tools.validate.scaling.names import COUNTS, FIELDS, LOAD, Kind, Mode

MAX_BYTES, MAX_VALUES = 8 * 2**20, 50_000
_BLANK = MISSING - {"none"} | {"?", "unknown"}

Roles = defaultdict[str, list[Column]]


@dataclass(frozen=True, slots=True)
class TableOptions:
    mode: Mode | None
    gpus_column: str | None
    value_columns: Sequence[str]
    kind: Kind | None
    group_by: Sequence[str]
    decimal: DecimalMark | None


class Layout(NamedTuple):
    gpus: int
    # None where the table does not tell.
    shards: int | None
    # What the run was meant to test, if the table or the user says.
    mode: Mode | None

    def count(self, mode: Mode | None) -> int:
        """The n of S(n)."""
        if mode is None or self.shards is None:
            return self.gpus
        return self.shards if mode == "shards" else self.gpus // self.shards


@dataclass(frozen=True, slots=True)
class Run:
    """One measurement. A row with a rate and a latency is two."""

    source: str
    line: int
    layout: Layout
    # The cells of --group-by, and the column that it is from: runs that differ in these are never compared.
    group: tuple[str, ...]
    column: str
    # As the table calls what was measured.
    label: str
    kind: Kind
    # For the whole fleet, in the table's unit; and that unit in seconds, for a time that has one.
    value: float
    unit_s: float | None
    # By field, and by which of the field's columns it is: the column's name, and the cell.
    settings: dict[tuple[str, str], tuple[str, str]]


def read_runs(path: Path, options: TableOptions) -> tuple[list[Run], list[str]]:
    """With notes on what was not used."""
    table = read_table(read_document(path, MAX_BYTES), lambda name: names.role_of(name) in COUNTS)
    roles, groups = _find_roles(table, options), [table.column(name, "--group-by") for name in options.group_by]
    measures = roles["measure"] + roles["value"]
    if len(table.columns[0].lines) * len(measures) > MAX_VALUES:
        raise InputError(f"{table.source}: over the limit of {MAX_VALUES:,} measurements")
    layouts = _read_layouts(table, roles, options)
    if not measures:
        raise table.fault("no column is a time or a rate; call one time_s, latency_ms or rps, or give --value-column")
    runs, notes, lines = [], [], set(table.columns[0].lines)
    for column in measures:
        runs += (own := list(_runs_of(column, roles, layouts, groups, options)))
        if column in roles["measure"] and (blank := lines - {run.line for run in own}):
            notes.append(f"Not judged, as it is blank: {column.name} on {format_lines(blank)}.")
    if empty := lines - {run.line for run in runs}:
        raise measures[0].fault(measures[0].lines.index(min(empty)), "is no measurement; fill it in, or remove the run")
    if unused := [each.name or str(each.number) for each in roles["unused"] if each not in groups]:
        notes.append(f"Columns not used: {', '.join(unused)}.")
    return runs, notes


def _runs_of(
    column: Column, roles: Roles, layouts: Sequence[Layout], groups: Sequence[Column], options: TableOptions
) -> Iterator[Run]:
    # A column of plain values is named by each row's metric. Where those differ, they are what to --group-by.
    name = column.name or str(column.number) if column in roles["measure"] else ""
    varying = next((each.name for each in roles["metric"] if len(set(each.cells)) > 1 and each not in groups), "")
    own_kind, (bare, units_s) = names.kind_of(name), split_units(column)
    if own_kind and options.kind and not options.value_columns and (own_kind == "rate") != (options.kind == "rate"):
        cause = f"looks like a {own_kind}; say with --value-column what --values is for"
        raise InputError(f"{column.source}: {column.label} {cause}")
    for row, value in enumerate(read_numbers(bare, options.decimal).tolist()):
        if math.isnan(value):
            continue
        if not 1e-12 <= value <= 1e15:
            raise column.fault(row, "is not a time or a rate above 0; take out a run that failed")
        said = " ".join(each.cells[row] for each in roles["metric"]).strip()
        label, layout = name or said, layouts[row]
        if (kind := options.kind or own_kind or names.kind_of(said)) is None:
            cause = "may be a time or a rate; say which with --values rate, time or latency"
            raise InputError(f"{column.place(row)}: {quote(label or column.name)} {cause}")
        metric, percentile, unit_s = names.split_metric(f"{name} {said}", kind)
        settings = _settings(roles, row, layout)
        settings |= {("metric", ""): (varying, metric)} if label else {}
        settings |= {("percentile", ""): (varying, percentile)} if percentile else {}
        if cell_unit_s := units_s[row]:
            if kind == "rate":
                raise column.fault(row, "is a time, where the column is of rates; rename the column")
            label, unit_s = (label, unit_s) if unit_s else (f"{label or kind} (s)", 1.0)
            value *= cell_unit_s / unit_s
        if kind == "rate" and names.has(label, "per (?:node|host)"):
            raise InputError(f"{column.place(row)}: {quote(label)} is one node's; give the whole run's, or a GPU's")
        if kind == "rate" and names.has(label, "per (?:gpu|device|replica|pod)"):
            value *= layout.count(None if names.has(label, "per (?:gpu|device)") else "replicas")
            label += ", summed"
        group = tuple(names.canonical(names.role_of(each.name), each.cells[row]) for each in groups)
        yield Run(column.source, column.lines[row], layout, group, name, label or kind, kind, value, unit_s, settings)


def _find_roles(table: Table, options: TableOptions) -> Roles:
    """The columns that the user named come before those that their own names would choose."""
    chosen = [table.column(name, "--value-column") for name in options.value_columns]
    gpus = None if options.gpus_column is None else table.column(options.gpus_column, "--gpus-column")
    roles: Roles = defaultdict(list)
    for column in table.columns:
        role, is_text = names.role_of(column.name), not is_numeric(split_units(column)[0])
        if column is gpus:
            role = "gpus"
        elif column in chosen:
            role = "value" if role == "value" else "measure"
        elif is_text and column.plain_name in ("gpu", "runtime"):
            role = "hardware" if role == "gpus" else "software"
        elif (gpus and role == "gpus") or (role in ("measure", "value") and (chosen or is_text)):
            role = "unused"
        roles[role].append(column)
    # Beside a rate or a latency, a duration is mostly how long the benchmark was left to run.
    durations = [each for each in roles["measure"] if names.kind_of(each.name) == "time" and not chosen]
    if (others := [each for each in roles["measure"] if each not in durations]) or roles["value"]:
        roles["measure"], roles["unused"] = others, roles["unused"] + durations
    return roles


def _read_layouts(table: Table, roles: Roles, options: TableOptions) -> list[Layout]:
    counts = {}
    for role in filter(roles.__getitem__, COUNTS):
        column = roles[role][0]
        if other := next((each for each in roles[role] if each.cells != column.cells), None):
            raise table.fault(f"{column.label} and {other.label} count the same thing, and differ; rename one")
        counts[role] = read_numbers(column, options.decimal).tolist()
        for row, number in enumerate(counts[role]):
            if not (1 <= number <= 10**6 and number.is_integer()):
                raise column.fault(row, "is not a count; write a whole number from 1 to 1,000,000")
    if not counts.keys() - {"gpus per node"}:
        raise table.fault("no column gives each run's GPUs; call one gpus, replicas or shards, or give --gpus-column")
    labels = next((each for each in roles["mode"] if any(map(names.modes_of, set(each.cells)))), None)
    first, layouts = table.columns[0], []
    for row in range(len(first.lines)):
        modes = names.modes_of(labels.cells[row]) if labels else []
        given = {role: int(numbers[row]) for role, numbers in counts.items()}
        layout = _layout(given, modes[0] if len(modes) == 1 else options.mode, first.place(row))
        if labels and layout.shards is None and layout.gpus > 1:
            raise labels.fault(row, "is neither shards nor replicas; for a mix, give a column of each")
        if options.mode not in (None, layout.mode):
            raise InputError(f"{first.place(row)}: the run is of {layout.mode}, not {options.mode}; leave out --mode")
        layouts.append(layout)
    return layouts


def _layout(given: dict[str, int], mode: Mode | None, place: str) -> Layout:
    parts = [given[role] for role in ("tensor", "pipeline") if role in given]
    shards, replicas = given.get("shards") or (math.prod(parts) if parts else None), given.get("replicas")
    gpus = given.get("gpus")
    if gpus is None and "nodes" in given and ("gpus per node" in given or not (shards or replicas)):
        gpus = given["nodes"] * given.get("gpus per node", 1)
    gpus = gpus or (shards or 1) * (replicas or 1)
    if gpus % (shards or replicas or 1) or (shards and replicas and shards * replicas != gpus):
        raise InputError(
            f"{place}: {gpus} GPUs are not {replicas or 'a whole number of'} replicas of "
            f"{shards or 'a whole number of'} shards; give the GPUs of the whole run"
        )
    if shards is None and (replicas or mode):
        shards = gpus // replicas if replicas else gpus if mode == "shards" else 1
    return Layout(gpus, shards, mode)


def _settings(roles: Roles, row: int, layout: Layout) -> dict[tuple[str, str], tuple[str, str]]:
    settings = {}
    for field in (*FIELDS, "hardware"):
        # One GPU uses no interconnect, whatever its row says.
        if field == "metric" or (field == "interconnect" and layout.gpus == 1):
            continue
        for at, column in enumerate(roles[field]):
            # A reference's dtype is this table's precision, but its batch size is not this table's concurrency.
            key = names.plain(column.name) if at or field in (LOAD, "request shape", "software") else ""
            if column.cells[row].lower() not in _BLANK:
                settings[field, key] = column.name, column.cells[row]
    return settings
