"""Reads the columns of a profile's table: numbers within limits, and times with their units."""

from warmline.errors import InputError
from warmline.tools.profile.format import MAX_BATCH, MAX_SECONDS
from warmline.tools.table import SECONDS_OF_WORD, Column, DecimalMark, read_numbers, split_units, unit_word

BATCH_NAMES = {"batch", "batches", "batchsize", "batchsz", "batchsizes", "bs", "bsz", "b", "clientbatchsize"}


def read_within(column: Column, least: float, most: float, decimal: DecimalMark | None) -> list[float]:
    numbers = read_numbers(column, decimal)
    if (is_wrong := ~((numbers >= least) & (numbers <= most))).any():
        limits = f"{least:g} to {most:g}".replace("e+0", "e")
        raise column.fault(int(is_wrong.argmax()), f"must be a number from {limits}; correct or remove the row")
    values: list[float] = numbers.tolist()
    return values


def is_batch_column(column: Column) -> bool:
    return "".join(column.words) in BATCH_NAMES


def read_batch_sizes(column: Column, decimal: DecimalMark | None) -> list[float]:
    return read_within(column, 1, MAX_BATCH, decimal)


def unit_of(column: Column) -> float | None:
    """In seconds, if the column's name has one. In latency_min, min is the least."""
    return SECONDS_OF_WORD[word] if (word := unit_word(column.words, "s")) else None


def bare_words(column: Column) -> tuple[str, ...]:
    """Its name, without its unit of time."""
    unit = unit_word(column.words, "s")
    return tuple(word for word in column.words if word != unit)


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
