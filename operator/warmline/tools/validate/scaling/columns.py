"""Gives each column of a table of runs its role, by its name, its cells and the other columns."""

from collections.abc import Sequence

from warmline.tools.table import Column, Table, is_numeric, split_units
from warmline.tools.validate.scaling.layouts import COUNT_ROLES
from warmline.tools.validate.scaling.names import HARDWARE, Kind, kind_of, modes_of, role_of

# Named for what it holds; named by the metric column; one of several that hold repeats.
MEASURE_ROLES = ("measure", "value", "repeat")


def find_roles(table: Table, gpus_column: str | None, value_columns: Sequence[str]) -> dict[str | None, list[Column]]:
    roles = {column.number: _own_role(column) for column in table.columns}
    chosen: dict[int, str | None] = {}
    for name in value_columns:
        number = table.column(name, "--value-column").number
        chosen[number] = roles[number] if roles[number] in MEASURE_ROLES else "measure"
    if gpus_column is not None:
        chosen[table.column(gpus_column, "--gpus-column").number] = "gpus"

    is_counted = gpus_column is not None or any(role in COUNT_ROLES for role in roles.values())
    measures = [
        each for each in table.columns if roles[each.number] in MEASURE_ROLES and is_numeric(split_units(each)[0])
    ]
    # Beside a rate or a latency, a duration is mostly how long the benchmark was left to run.
    telling = [each for each in measures if kind_of(each.name) is not Kind.TIME] or measures
    by_role: dict[str | None, list[Column]] = {}
    for column in table.columns:
        role = roles[column.number]
        if role == "count":
            role = None if is_counted else "gpus"
        is_passed_over = role in MEASURE_ROLES and (value_columns or (telling and column not in telling))
        if is_passed_over or (role == "gpus" and gpus_column is not None):
            role = None
        by_role.setdefault(chosen.get(column.number, role), []).append(column)
    return by_role


def _own_role(column: Column) -> str | None:
    name = column.name.lower()
    if name in ("gpu", "device", "accelerator", "runtime") and not is_numeric(split_units(column)[0]):
        return "software" if name == "runtime" else HARDWARE
    role = role_of(column.name)
    return None if role == "mode" and not any(map(modes_of, set(column.cells))) else role
