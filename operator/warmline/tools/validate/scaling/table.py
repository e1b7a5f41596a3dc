"""Reads a table of benchmark runs: a row a run, with its GPUs, what it measured, and how it was set up."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from warmline.errors import InputError, quote
from warmline.tools.files import read_document
from warmline.tools.table import MISSING, Column, DecimalMark, Table, is_numeric, read_numbers, read_table, split_units
from warmline.tools.validate.scaling import names
from warmline.tools.validate.scaling.layouts import COUNT_ROLES, Layout, read_layouts
from warmline.tools.validate.scaling.names import FIELDS, HARDWARE, Kind, Mode

MAX_BYTES = 8 * 2**20
MAX_VALUES = 50_000
# Named for what it holds; named by the metric column; one of several that hold repeats.
_MEASURE_ROLES = ("measure", "value", "repeat")
_BLANK = MISSING - {"none"} | {"?", "unknown"}


@dataclass(frozen=True, slots=True)
class TableOptions:
    mode: Mode | None = None
    gpus_column: str | None = None
    value_columns: Sequence[str] = ()
    kind: Kind | None = None
    group_by: Sequence[str] = ()
    decimal: DecimalMark | None = None


@dataclass(frozen=True, slots=True)
class Setting:
    field: str
    # The same in two tables that give its column different names.
    key: str
    # The column to --group-by, so empty for what the name of the value's own column says.
    column: str
    cell: str


@dataclass(frozen=True, slots=True)
class Run:
    """One measurement. A row with a rate and a latency is two."""

    source: str
    line: int
    layout: Layout
    # The column that it is from, and the cells of --group-by: runs that differ in these are never compared.
    column: str
    group: tuple[str, ...]
    # As the table calls what was measured.
    label: str
    kind: Kind
    # For the whole fleet, in the table's unit.
    value: float
    # That unit in seconds, for a time whose name gives it.
    unit_s: float | None
    settings: Sequence[Setting]


@dataclass(frozen=True, slots=True)
class Runs:
    runs: Sequence[Run]
    unused_columns: Sequence[str]
    # By column, where a run has only its other measurements.
    blank_lines: Mapping[str, Sequence[int]]


def read_runs(path: Path, options: TableOptions) -> Runs:
    table = read_table(read_document(path, MAX_BYTES), lambda name: names.role_of(name) in COUNT_ROLES)
    by_role = _find_roles(table, options)
    measures = [column for role in _MEASURE_ROLES for column in by_role.get(role, ())]
    if len(table.columns[0].lines) * len(measures) > MAX_VALUES:
        raise InputError(f"{table.source}: over the limit of {MAX_VALUES:,} measurements")
    layouts = read_layouts(table, by_role, options.mode, options.decimal)
    if not measures:
        raise table.fault("no column is a time or a rate; call one time_s, latency_ms or rps, or give --value-column")

    if options.kind and not options.value_columns:
        for column in measures:
            if (kind := names.kind_of(column.name)) and (kind is Kind.RATE) != (options.kind is Kind.RATE):
                raise table.fault(f"{column.label} looks like a {kind}; say with --value-column what --values is for")

    groups = [table.column(name, "--group-by") for name in options.group_by]
    numbers = [
        list(zip(read_numbers(bare, options.decimal).tolist(), units_s, strict=True))
        for bare, units_s in map(split_units, measures)
    ]
    naming = [each for role in ("metric", "unit") for each in by_role.get(role, ()) if each not in groups]
    metric_column = next((each.name for each in naming if len(set(each.cells)) > 1), "")
    runs: list[Run] = []
    for row, layout in enumerate(layouts):
        values = [(column, *each[row]) for column, each in zip(measures, numbers, strict=True)]
        if all(math.isnan(value) for _, value, _ in values):
            raise measures[0].fault(row, "is no measurement; fill it in, or take the run out")
        group = tuple(names.canonical(names.role_of(each.name) or "", each.cells[row]) for each in groups)
        runs += _runs_of_row(row, layout, group, values, by_role, options.kind, metric_column)
    blank_lines = {
        column.name: lines
        for column, own in zip(measures, numbers, strict=True)
        if column in by_role.get("measure", ())
        and (lines := [line for line, (value, _) in zip(column.lines, own, strict=True) if math.isnan(value)])
    }
    unused = [each for role in (None, "unused") for each in by_role.get(role, ()) if each not in groups]
    return Runs(runs, [column.name or str(column.number) for column in unused], blank_lines)


def _find_roles(table: Table, options: TableOptions) -> dict[str | None, list[Column]]:
    """The columns that the user named come before those that their own names would choose."""
    roles = {column.number: _own_role(column) for column in table.columns}
    chosen = [table.column(name, "--value-column") for name in options.value_columns]
    measures = [each for each in table.columns if roles[each.number] in _MEASURE_ROLES]
    numeric = [each for each in measures if is_numeric(split_units(each)[0])] or measures
    # Beside a rate or a latency, a duration is mostly how long the benchmark was left to run.
    used = chosen or [each for each in numeric if names.kind_of(each.name) is not Kind.TIME] or numeric
    roles |= {each.number: None for each in measures if each not in used}
    roles |= {each.number: "measure" for each in chosen if each not in measures}
    if options.gpus_column is not None:
        roles = {number: None if role == "gpus" else role for number, role in roles.items()}
        roles[table.column(options.gpus_column, "--gpus-column").number] = "gpus"
    by_role: dict[str | None, list[Column]] = {}
    for column in table.columns:
        by_role.setdefault(roles[column.number], []).append(column)
    return by_role


def _own_role(column: Column) -> str | None:
    name = column.plain_name
    if name in ("gpu", "device", "accelerator", "runtime") and not is_numeric(split_units(column)[0]):
        return "software" if name == "runtime" else HARDWARE
    role = names.role_of(column.name)
    return None if role == "mode" and not any(map(names.modes_of, set(column.cells))) else role


def _runs_of_row(
    row: int,
    layout: Layout,
    group: tuple[str, ...],
    values: Sequence[tuple[Column, float, float | None]],
    by_role: dict[str | None, list[Column]],
    given_kind: Kind | None,
    metric_column: str,
) -> Iterator[Run]:
    settings = list(_settings_of_row(row, by_role))
    said = [column.cells[row] for role in ("metric", "unit") for column in by_role.get(role, ())]
    for column, value, cell_unit_s in values:
        if math.isnan(value):
            continue
        if not 1e-12 <= value <= 1e15:
            raise column.fault(row, "is not a time or a rate above 0; take out a run that failed")
        is_named = column in by_role.get("measure", ())
        label = column.name if is_named else " ".join(filter(None, said))
        if (kind := given_kind or names.kind_of(label) or names.kind_of(" ".join([column.name, *said]))) is None:
            raise InputError(
                f"{column.place(row)}: {quote(label or column.name)} may be a time or a rate; "
                "say which with --values rate, time or latency"
            )
        metric, percentile, unit_s = names.split_metric(" ".join([label, *said]) if is_named else label, kind)
        if cell_unit_s:
            if kind is Kind.RATE:
                raise column.fault(row, "is a time, where the column is of rates; rename the column")
            if unit_s is None:
                label, unit_s = f"{label or kind} (s)", 1.0
            value *= cell_unit_s / unit_s
        own = [Setting("metric", "", metric_column, metric)] if label else []
        own += [Setting("percentile", "", metric_column, percentile)] if percentile else []
        if kind is Kind.RATE and (unit := names.per_unit_of(label)):
            if unit == "node":
                raise InputError(f"{column.place(row)}: {quote(label)} is one node's; give the whole run's, or a GPU's")
            value *= layout.gpus if unit == "gpu" else layout.count(Mode.REPLICAS)
            label += ", summed"
        name = column.name or str(column.number) if is_named else ""
        line = column.lines[row]
        yield Run(column.source, line, layout, name, group, label or kind, kind, value, unit_s, [*own, *settings])


def _settings_of_row(row: int, by_role: dict[str | None, list[Column]]) -> Iterator[Setting]:
    for field in (*FIELDS, HARDWARE):
        taken = set()
        for column in by_role.get(field, ()):
            # Two columns of one table, as model and model_id, are not to be held against each other.
            key = column.name if (key := names.setting_key(field, column.name)) in taken else key
            taken.add(key)
            if field != "metric" and column.cells[row].lower() not in _BLANK:
                yield Setting(field, key, column.name, column.cells[row])
