"""What the readers share: their options and their result, cells with units, and tables that hold several runs."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from warmline.errors import InputError, quote
from warmline.tools.profile.fit import fit_profile
from warmline.tools.profile.format import MAX_SECONDS, Batching, BatchProfile, Breakdown, Point
from warmline.tools.table import (
    SECONDS_OF_WORD,
    Column,
    DecimalMark,
    Table,
    is_number,
    read_numbers,
    split_units,
    unit_word,
)
from warmline.wording import listed

LatencyUnit = Literal["ns", "us", "ms", "s"]

# Columns' names, in lower case with a space between words.
BATCH = r"(client )?batch ?(size)?|bs"
MODEL = r"model( name)?|network"
HARDWARE = r"hardware|gpu( name| type)?|device"
_SETTING = (
    r"model config path|precision|dtype|backend|tensor parallel|instances|concurrency|seq(uence)? ?len(gth)?|resolution"
)
# Rows that differ only in such a column are repeats.
_OF_A_REPEAT = r"\b(run|repeat|rep|trial|iter(ation)?|seed|date|time(stamp)?|notes?|comments?)\b|^(sample )?(id|index)$"
_BATCHING = ("max_batch_size", "max_queue_delay_s", "instances")


@dataclass(frozen=True, slots=True)
class ReadOptions:
    decimal: DecimalMark | None = None
    # The kind of profile that the caller needs, if only one will do.
    kind: Literal["batch", "tokens"] | None = None
    # Keeps the rows whose column has this value, for each pair.
    where: tuple[tuple[str, str], ...] = ()
    # Chooses among the rows too, where a column names their models.
    model: str | None = None
    # For plain tables.
    batch_column: str | None = None
    latency_column: str | None = None
    latency_unit: LatencyUnit | None = None
    # For perf_analyzer's files: its -b, and how many instances served it.
    client_batch_size: int | None = None
    instances: int | None = None


@dataclass(slots=True)
class Reading:
    points: list[Point]
    notes: list[str] = field(default_factory=list)
    breakdowns: list[Breakdown] = field(default_factory=list)
    model: str | None = None
    hardware: str | None = None
    preprocess_s: float | None = None
    postprocess_s: float | None = None
    # What the file tells of the server, and the count of instances that its batch sizes were worked out with.
    max_batch_size: int | None = None
    max_queue_delay_s: float | None = None
    instances: int | None = None
    # Whether requests queued, and still ran one at a time.
    runs_alone: bool = False


def fit_readings(readings: Sequence[Reading], source: str) -> BatchProfile:
    """Several readings are runs of one model on one kind of hardware."""
    fields = {}
    for name in ("model", "hardware", "preprocess_s", "postprocess_s", *_BATCHING):
        values = list(dict.fromkeys(value for each in readings if (value := getattr(each, name)) is not None))
        if len(values) > 1 and name in ("model", "hardware"):
            raise InputError(
                f"{source}: the files differ in {name}, {quote(values[0])} and {quote(values[1])}; profile each alone"
            )
        fields[name] = values[0] if values else None
    points = [point for each in readings for point in each.points]
    notes = list(dict.fromkeys(note for each in readings for note in each.notes))
    if any(each.runs_alone for each in readings):
        fields["max_batch_size"] = 1 if all(point.batch_size == 1 for point in points) else None
        notes.append(
            "Requests queued and still ran one at a time, so the server did not batch them."
            + ("" if fields["max_batch_size"] else " A plan takes it that dynamic_batching is on.")
        )
    return fit_profile(
        points,
        source=source,
        notes=notes,
        batching=Batching(**{name: fields.pop(name) for name in _BATCHING}),
        breakdowns=tuple(breakdown for each in readings for breakdown in each.breakdowns),
        **fields,
    )


def read_within(column: Column, least: float, most: float, decimal: DecimalMark | None) -> list[float]:
    numbers = read_numbers(column, decimal)
    if (is_wrong := ~((numbers >= least) & (numbers <= most))).any():
        limits = f"{least:g} to {most:g}".replace("e+0", "e")
        raise column.fault(int(is_wrong.argmax()), f"must be a number from {limits}; correct or remove the row")
    values: list[float] = numbers.tolist()
    return values


def unit_of(column: Column) -> float | None:
    """In seconds, if the column's name has one. In latency_min, min is the least."""
    return SECONDS_OF_WORD[word] if (word := unit_word(column.words, "s")) else None


def bare_name(column: Column) -> str:
    """Its plain name, without its unit of time."""
    unit = unit_word(column.words, "s")
    return " ".join(word for word in column.words if word != unit)


def read_times_s(
    column: Column, default_unit_s: float | None, decimal: DecimalMark | None, least_s: float = 1e-9
) -> list[float]:
    """A cell's unit comes before the header's, and that before the default."""
    bare, units_s = split_units(column)
    common_s, times_s = unit_of(column) or default_unit_s, []
    for row, (own_s, number) in enumerate(zip(units_s, read_numbers(bare, decimal).tolist(), strict=True)):
        if (size_s := own_s or common_s) is None:
            raise InputError(
                f"{column.place(row)}: {column.label} has no unit; write one in the header, as in latency_ms, "
                "or give `warmline profile` --latency-unit"
            )
        if not least_s <= number * size_s <= MAX_SECONDS:
            least = "1ns" if least_s else "0"
            raise column.fault(row, f"must be a time from {least} to 24h; correct or remove the row")
        # A division rounds once: 9 x 1e-3 is not 0.009.
        times_s.append(number / round(1 / size_s) if size_s < 1 else number * size_s)
    return times_s


def choose_rows(table: Table, options: ReadOptions) -> Table:
    wanted = [(table.column(name, "--where").number, value) for name, value in options.where]
    if options.model is not None:
        wanted += [(column.number, options.model) for column in table.named(MODEL)][:1]
    for number, value in wanted:
        column = next(column for column in table.columns if column.number == number)
        if not (rows := [row for row, cell in enumerate(column.cells) if cell.casefold() == value.casefold()]):
            has = listed(map(quote, dict.fromkeys(column.cells)))
            raise InputError(f"{table.source}: no row has {quote(value)} in {column.label}; choose among {has}")
        table = table.only(rows)
    return table


def refuse_mixed_runs(table: Table, others: Iterable[Column], loads: Sequence[object]) -> None:
    """`others` are the columns that the reader does not use, and `loads` what each row was measured at."""
    labels = [column for column in others if _tells_runs_apart(column, loads)]
    if not labels:
        return
    runs = len(set(zip(*(column.cells for column in labels), strict=True)))
    # One column is enough to choose by, where the others follow from it.
    labels = next(([column] for column in labels if len(set(column.cells)) == runs), labels)
    names = [each.name if sum(c.name == each.name for c in table.columns) == 1 else each.number for each in labels]
    choices = (
        " ".join(f"--where {shlex.quote(f'{name}={cell}'[:100])}" for name, cell in zip(names, cells, strict=True))
        for cells in dict.fromkeys(zip(*(column.cells for column in labels), strict=True))
    )
    raise InputError(
        f"{table.source}: there are {runs} runs, which differ in {listed(column.label for column in labels)}; "
        f"give `warmline profile` one of: {listed(choices)}"
    )


def only_value(table: Table, pattern: str) -> str | None:
    """What all rows say in a column of such a name."""
    values = {cell for column in table.named(pattern) for cell in column.cells if cell}
    return values.pop() if len(values) == 1 else None


def _tells_runs_apart(column: Column, loads: Sequence[object]) -> bool:
    loads_of = defaultdict(set)
    for cell, load in zip(column.cells, loads, strict=True):
        loads_of[cell].add(load)
    if len(loads_of) < 2 or not column.name:
        return False
    if re.fullmatch(f"{MODEL}|{HARDWARE}|{_SETTING}", column.plain_name):
        return True
    if re.search(_OF_A_REPEAT, column.plain_name) or sum(map(len, loads_of.values())) == len(set(loads)):
        return False
    # A setting, such as a sequence length, holds over several loads. A measurement changes from row to row.
    return not any(map(is_number, loads_of)) or all(len(each) > 1 for each in loads_of.values())
