"""Reads a plain table of batch sizes and their latencies."""

from warmline.errors import format_lines
from warmline.tools.profile.cells import BATCH_NAMES, is_batch_column, read_batch_sizes, read_times_s, unit_of
from warmline.tools.profile.format import Point
from warmline.tools.profile.measure_column import SPREAD_WORDS, TIME_WORDS, find_measure, is_rate, read_measure_s
from warmline.tools.profile.options import ReadOptions
from warmline.tools.profile.reading import Reading
from warmline.tools.profile.runs import HARDWARE_NAMES, MODEL_NAMES, only_value, refuse_mixed_runs
from warmline.tools.table import MISSING, UNIT_S, Column, Table, words_of

_NOT_MEASURED = MISSING | {"oom", "out of memory", "failed", "error"}


def is_known_name(name: str) -> bool:
    return "".join(words_of(name)) in BATCH_NAMES or words_of(name)[:1] == ("mean",)


def read_batch_table(table: Table, options: ReadOptions) -> Reading:
    batch, measure = _batch_column(table, options), find_measure(table, options)
    if batch is measure:
        raise table.fault(f"{batch.label} cannot be both the batch size and the latency")
    if not (rows := _measured_rows(measure)):
        raise table.fault(f"{measure.label} has no measurements")
    lacking = set(measure.lines) - set(measure.only(rows).lines)
    table, batch, measure = table.only(rows), batch.only(rows), measure.only(rows)

    sizes = read_batch_sizes(batch, options.decimal)
    spread = _spread_column(table, measure)
    refuse_mixed_runs(table, (each for each in table.columns if each not in (batch, measure, spread)), sizes)
    times_s, notes = read_measure_s(table, measure, sizes, options)
    if lacking:
        notes.insert(0, f"Rows without a measurement are left out: {format_lines(lacking)}.")
    spreads_s = _spreads_s(spread, measure, options)
    points = [
        Point(batch_size=size, latency_s=time_s, spread_s=spreads_s.get(line))
        for size, time_s, line in zip(sizes, times_s, measure.lines, strict=True)
    ]
    return Reading(points, notes, model=only_value(table, MODEL_NAMES), hardware=only_value(table, HARDWARE_NAMES))


def _measured_rows(column: Column) -> list[int]:
    return [row for row, cell in enumerate(column.cells) if cell.lower() not in _NOT_MEASURED]


def _batch_column(table: Table, options: ReadOptions) -> Column:
    if options.batch_column is not None:
        return table.column(options.batch_column, "--batch-column")
    if len(table.columns) == 2 and not table.columns[0].name:
        return table.columns[0]
    found = [column for column in table.columns if is_batch_column(column)]
    found = found or [column for column in table.columns if {"batch", "size"} <= set(column.words)]
    if len(found) != 1:
        cause = "several columns may be the batch size" if found else "it lacks the batch size"
        raise table.fault(f"{cause}; call one column batch_size, or name it with --batch-column")
    return found[0]


def _spread_column(table: Table, latency: Column) -> Column | None:
    """The standard deviation of the latency, and not of something else."""
    allowed = SPREAD_WORDS | TIME_WORDS | {"standard", "dev", *latency.words}
    found = [
        column
        for column in table.columns
        if SPREAD_WORDS.intersection(column.words)
        and "%" not in column.name
        and len(set(column.words) - allowed) <= (unit_of(column) is not None)
    ]
    return found[0] if len(found) == 1 and not is_rate(latency) else None


def _spreads_s(spread: Column | None, latency: Column, options: ReadOptions) -> dict[int, float]:
    """By line. Without a unit of its own, it has the latency's."""
    if spread is None:
        return {}
    given = spread.only(_measured_rows(spread))
    default_s = unit_of(latency) or (UNIT_S[options.latency_unit] if options.latency_unit else None)
    return dict(zip(given.lines, read_times_s(given, default_s, options.decimal, least_s=0), strict=True))
