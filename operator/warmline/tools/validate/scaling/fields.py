"""Whether runs may be compared: they must be alike in all but their GPUs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from warmline.errors import InputError, format_lines, quote
from warmline.tools.validate.scaling.names import (
    FIELDS,
    HARDWARE,
    LOAD,
    Kind,
    Mode,
    canonical,
    is_per_replica,
    is_total,
)
from warmline.tools.validate.scaling.series import Series
from warmline.tools.validate.scaling.table import Run, Setting

Said = list[tuple[Run, Setting]]


@dataclass(frozen=True, slots=True)
class Likeness:
    # Fields that some or all of the runs leave out.
    missing: Sequence[str]
    # Columns of load that grow in step with the replicas, so that each replica's stays the same.
    in_step: Sequence[str]
    # Columns of total load that do not.
    fixed_load: Sequence[str]
    other_hardware: bool


def compare_settings(series: Series) -> Likeness:
    """Raises InputError, with a line for each field in which the runs differ."""
    runs = [*series.runs, *series.reference]
    columns: dict[tuple[str, str], Said] = {}
    for run in runs:
        for setting in run.settings:
            if _matters(run, setting.field):
                columns.setdefault((setting.field, setting.key), []).append((run, setting))

    refusals, in_step, fixed_load, other_hardware = [], [], [], False
    own = set(map(id, series.runs))
    for (field, _), said in columns.items():
        name = said[0][1].column
        if _agree(said):
            fixed_load += [name] if field == LOAD and is_total(name) and not is_per_replica(name) else []
        elif field == HARDWARE and all(
            _agree([x for x in said if (id(x[0]) in own) is side]) for side in (True, False)
        ):
            other_hardware = True
        elif field == LOAD and series.mode is Mode.REPLICAS and _in_step(said, series.mode):
            in_step.append(name)
        else:
            refusals.append(_refusal(series, said))
    if (bare := [run for run in runs if run.unit_s is None]) and len(bare) < len(runs) and not refusals:
        place = f"{bare[0].source}, line {bare[0].line}"
        refusals.append(f"{place}: {quote(bare[0].label)} has no unit, and other runs do; give it one, as in _ms")
    if refusals:
        raise InputError("\n".join(refusals))
    missing = [field for field in FIELDS if _is_left_out(field, runs, columns)]
    return Likeness(missing, in_step, fixed_load, other_hardware)


def _matters(run: Run, field: str) -> bool:
    """One GPU uses no interconnect, whatever its row says."""
    return field != "interconnect" or run.layout.gpus > 1


def _is_left_out(field: str, runs: Sequence[Run], columns: dict[tuple[str, str], Said]) -> bool:
    stating = [{id(run) for run, _ in said} for (each, _), said in columns.items() if each == field]
    if field == "percentile" and runs[0].kind is not Kind.LATENCY:
        return False
    wanted = {id(run) for run in runs if _matters(run, field)}
    return not stating or any(each != wanted for each in stating)


def _agree(said: Said) -> bool:
    return len({canonical(setting.field, setting.cell) for _, setting in said}) <= 1


def _in_step(said: Said, mode: Mode | None) -> bool:
    try:
        each = [float(canonical(LOAD, setting.cell)) / run.layout.count(mode) for run, setting in said]
    except ValueError:
        return False
    return not is_per_replica(said[0][1].column) and all(math.isclose(load, each[0]) for load in each)


def _refusal(series: Series, said: Said) -> str:
    first_run, first = said[0]
    name = next((setting.column for run, setting in said if setting.column and run.source == first_run.source), "")
    sides: dict[tuple[str, str], Said] = {}
    for run, setting in said:
        sides.setdefault((canonical(setting.field, setting.cell), run.source), []).append((run, setting))
    told = [
        f"{quote(side[0][1].cell)} on {format_lines([run.line for run, _ in side])}"
        + (f" of {source}" if source != first_run.source else "")
        for (_, source), side in list(sides.items())[:4]
    ]
    if first.field == LOAD and series.mode is None and _in_step(said, None):
        fix = "if these are replicas, each with the same load, give --mode replicas"
    elif _agree([each for each in said if each[0].source == first_run.source]):
        fix = "give a reference that was run, and is named, alike"
    else:
        fix = "run them alike" + (f", or judge each apart with --group-by {quote(name)}" if name else "")
    column = "" if name.lower() in ("", first.field) else f" (column {quote(name)})"
    return (
        f"{first_run.source}: cannot compare runs that differ in {first.field}{column}: "
        f"{'; '.join(told)}{'; ...' if len(sides) > 4 else ''}; {fix}"
    )
