"""Tells apart the runs that a user merged into one table, and chooses among them."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence

from warmline.errors import InputError, quote
from warmline.tools.profile.options import ReadOptions
from warmline.tools.table import Column, Table, is_number
from warmline.wording import listed

MODEL_NAMES = {("model",), ("model", "name"), ("network",)}
HARDWARE_NAMES = {("hardware",), ("gpu",), ("gpu", "name"), ("gpu", "type"), ("device",)}
_SETTINGS = {
    *(("precision",), ("dtype",), ("backend",), ("tensor", "parallel"), ("instances",), ("concurrency",)),
    *(("seq", "len"), ("seqlen",), ("seq", "length"), ("sequence", "length"), ("resolution",), ("image", "size")),
}
# Rows that differ only in such a column are repeats.
_OF_A_REPEAT = {
    *("run", "repeat", "rep", "repetition", "trial", "iter", "iteration", "seed", "unnamed"),
    *("date", "time", "timestamp", "note", "notes", "comment", "comments", "remark", "remarks", "status"),
}
# These only when alone: model_id and sample_rate are settings.
_OF_A_ROW = {"id", "index", "sample"}


def choose_rows(table: Table, options: ReadOptions) -> Table:
    wanted = [(table.column(name, "--where").number, value) for name, value in options.where]
    if options.model is not None:
        wanted += [(column.number, options.model) for column in table.columns if column.words in MODEL_NAMES][:1]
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


def only_value(table: Table, names: set[tuple[str, ...]]) -> str | None:
    """What all rows say in a column of such a name."""
    values = {cell for column in table.columns if column.words in names for cell in column.cells if cell}
    return values.pop() if len(values) == 1 else None


def _tells_runs_apart(column: Column, loads: Sequence[object]) -> bool:
    loads_of = defaultdict(set)
    for cell, load in zip(column.cells, loads, strict=True):
        loads_of[cell].add(load)
    if len(loads_of) < 2 or not column.name:
        return False
    if column.words in MODEL_NAMES | HARDWARE_NAMES | _SETTINGS:
        return True
    is_of_a_repeat = _OF_A_REPEAT.intersection(column.words) or _OF_A_ROW.issuperset(column.words)
    if is_of_a_repeat or sum(map(len, loads_of.values())) == len(set(loads)):
        return False
    # A setting, such as a sequence length, holds over several loads. A measurement changes from row to row.
    return not any(map(is_number, loads_of)) or all(len(each) > 1 for each in loads_of.values())
