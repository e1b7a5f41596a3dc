"""How each run of a table used its GPUs: as shards of one copy, as replicas, or as both."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from warmline.errors import InputError
from warmline.tools.table import Column, DecimalMark, Table, read_numbers
from warmline.tools.validate.scaling.names import Mode, modes_of

COUNT_ROLES = ("gpus", "replicas", "shards", "tensor", "pipeline", "nodes", "gpus per node")


@dataclass(frozen=True, slots=True)
class Layout:
    gpus: int
    # None where the table does not tell.
    shards: int | None
    # What the run was meant to test, if the table or the user says.
    mode: Mode | None

    @property
    def replicas(self) -> int | None:
        return self.gpus // self.shards if self.shards else None

    def count(self, mode: Mode | None) -> int:
        """The n of S(n)."""
        return (self.replicas if mode is Mode.REPLICAS else self.shards if mode else None) or self.gpus


def read_layouts(
    table: Table, by_role: Mapping[str | None, Sequence[Column]], mode: Mode | None, mark: DecimalMark | None
) -> list[Layout]:
    counts = {role: _read_counts(table, by_role[role], mark) for role in COUNT_ROLES if role in by_role}
    if not counts.keys() - {"gpus per node"}:
        raise table.fault("no column gives each run's GPUs; call one gpus, replicas or shards, or give --gpus-column")
    labels = next(iter(by_role.get("mode", ())), None)
    first, layouts = table.columns[0], []
    for row in range(len(first.lines)):
        given = {role: numbers[row] for role, numbers in counts.items()}
        label = modes_of(labels.cells[row]) if labels else []
        layout = _layout(given, label[0] if len(label) == 1 else mode, first.place(row))
        if labels and layout.shards is None and layout.gpus > 1:
            raise labels.fault(row, "is neither shards nor replicas; for a mix, give a column of each")
        if mode and layout.mode is not mode:
            raise InputError(f"{first.place(row)}: the run is of {layout.mode}, not {mode}; leave out --mode")
        layouts.append(layout)
    return layouts


def _read_counts(table: Table, columns: Sequence[Column], mark: DecimalMark | None) -> list[int]:
    column = columns[0]
    if other := next((each for each in columns if each.cells != column.cells), None):
        raise table.fault(f"{column.label} and {other.label} count the same thing, and differ; rename one")
    numbers = read_numbers(column, mark).tolist()
    for row, number in enumerate(numbers):
        if not (1 <= number <= 10**6 and number.is_integer()):
            raise column.fault(row, "is not a count; write a whole number from 1 to 1,000,000")
    return [int(number) for number in numbers]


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
        shards = gpus // replicas if replicas else gpus if mode is Mode.SHARDS else 1
    return Layout(gpus, shards, mode)
