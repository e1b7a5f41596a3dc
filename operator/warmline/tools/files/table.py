"""Cells as text, each with the line that it came from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from warmline.errors import InputError, quote
from warmline.wording import listed

# Taken apart, `mS` and `micro-seconds` would be seconds.
_SPLIT_UNIT = re.compile(r"\b([num]|nano|micro|milli) (?=(s|secs?|seconds?)\b)")


def words_of(name: str) -> tuple[str, ...]:
    """`Time (s)`, `time_s` and `timeS` have the same words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).replace("/", " per ").replace("µ", "u")
    return tuple(_SPLIT_UNIT.sub(r"\1", " ".join(re.findall(r"[^\W_]+", spaced.lower()))).split())


@dataclass(frozen=True, slots=True)
class Column:
    source: str
    # Counted from 1.
    number: int
    # Empty in a table without a header.
    name: str
    cells: Sequence[str]
    lines: Sequence[int]
    # Whether the file's form says that a point is the decimal mark. Semicolons often come with decimal commas.
    point_is_decimal: bool = True

    @property
    def words(self) -> tuple[str, ...]:
        return words_of(self.name)

    @property
    def label(self) -> str:
        return f"column {quote(self.name) if self.name else self.number}"

    def only(self, rows: Sequence[int]) -> "Column":
        return replace(self, cells=[self.cells[row] for row in rows], lines=[self.lines[row] for row in rows])

    def place(self, row: int) -> str:
        return f"{self.source}, line {self.lines[row]}"

    def fault(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.place(row)}: {quote(self.cells[row])} in {self.label} {cause}")


@dataclass(frozen=True, slots=True)
class Table:
    source: str
    # The header's, or else the first row's.
    first_line: int
    columns: Sequence[Column]

    def fault(self, cause: str) -> InputError:
        names = listed(quote(column.name) if column.name else str(column.number) for column in self.columns)
        return InputError(f"{self.source}, line {self.first_line}: {cause} (the columns are {names})")

    def only(self, rows: Sequence[int]) -> "Table":
        return replace(self, columns=[column.only(rows) for column in self.columns])

    def column(self, name_or_number: str, option: str) -> Column:
        """The column that a user named with `option`."""
        found = (
            [column for column in self.columns if column.name == name_or_number]
            or [column for column in self.columns if str(column.number) == name_or_number]
            or [column for column in self.columns if column.name and column.words == words_of(name_or_number)]
        )
        if len(found) != 1:
            raise self.fault(
                f"{'several columns are' if found else 'no column is'} called {quote(name_or_number)}; "
                f"give {option} a name, or a number counted from 1"
            )
        return found[0]
