"""Sorts runs into series, in each of which only the shards, or only the replicas, change. Refuses runs that differ."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from warmline.errors import InputError, format_lines, quote
from warmline.tools.validate.scaling.names import FIELDS, LOAD, Mode, canonical, has
from warmline.tools.validate.scaling.table import Run

MAX_SERIES = 200


@dataclass(slots=True)
class Series:
    # None where nothing tells shards from replicas.
    mode: Mode | None
    # The replicas in a series of shards, and the shards in one of replicas.
    held: int
    runs: list[Run]
    reference: list[Run] = field(default_factory=list)
    # Fields that some or all of the runs leave out.
    missing: list[str] = field(default_factory=list)
    # Columns of load that grow in step with the replicas, so that each replica's stays the same.
    in_step: list[str] = field(default_factory=list)
    other_hardware: bool = False

    @property
    def stays_flat(self) -> bool:
        """A request runs on one replica, however many there are. tokens/s/user is the speed of one request."""
        first = self.runs[0]
        return self.mode == "replicas" and (first.kind == "latency" or has(first.label, "per (?:user|client|request)"))


def find_series(runs: Sequence[Run], reference: Sequence[Run]) -> list[Series]:
    tables, source = defaultdict(list), runs[0].source
    for run in runs:
        tables[run.group, run.column].append(run)
    found = [series for table in tables.values() for series in _split(table)]
    if not found:
        raise InputError(f"{source}: no two runs differ only in their shards, or only in their replicas; add some")
    if len(found) > MAX_SERIES:
        raise InputError(f"{source}: over the limit of {MAX_SERIES} series; choose with --value-column")
    for series in found:
        series.reference = _reference_for(series, reference)
        _compare_settings(series)
    if reference and not any(series.reference for series in found):
        raise InputError(
            f"{reference[0].source}: no run has the GPUs, mode and group of one in {source}; "
            "shards are not compared with replicas"
        )
    return found


def _held(run: Run, mode: Mode | None) -> int:
    return run.layout.gpus // run.layout.count(mode)


def _split(runs: Sequence[Run]) -> Iterator[Series]:
    modes: list[Mode | None] = ["shards", "replicas"] if any(run.layout.shards for run in runs) else [None]
    for mode in modes:
        own = [run for run in runs if run.layout.mode in (mode, None)]
        # One GPU is the baseline of either mode, whichever it is listed under.
        if all(run.layout.gpus > 1 for run in own):
            own += [run for run in runs if run.layout.gpus == 1]
        by_held = defaultdict(list)
        for run in own:
            by_held[_held(run, mode)].append(run)
        yield from (
            Series(mode, held, each) for held, each in by_held.items() if len({x.layout.gpus for x in each}) > 1
        )


def _reference_for(series: Series, reference: Sequence[Run]) -> list[Run]:
    """Runs of another metric are kept if there are none of this one, so that they are refused by name."""
    first, layouts = series.runs[0], {run.layout.gpus: run.layout for run in series.runs}
    alike = [run for run in reference if run.group == first.group and run.layout.gpus in layouts]
    if series.mode is None and len({run.layout.shards == 1 for run in alike if run.layout.gpus > 1}) > 1:
        raise InputError(f"{first.source}: the reference has both shards and replicas; say which these are with --mode")
    # Where only one table tells shards from replicas, the other is taken to be laid out alike.
    alike = [
        replace(run, layout=layouts[run.layout.gpus])
        for run in alike
        if run.layout.shards is None or _held(run, series.mode) == series.held
    ]

    def named(run: Run) -> list[str]:
        return [canonical(each, run.settings.get((each, ""), ("", ""))[1]) for each in ("metric", "percentile")]

    same_metric = [run for run in alike if named(run)[0] == named(first)[0]]
    return [run for run in same_metric if named(run) == named(first)] or same_metric or alike


def _compare_settings(series: Series) -> None:
    """Raises InputError, with a line for each field in which the runs differ."""
    runs, refusals = series.runs + series.reference, []
    is_whole: dict[str, bool] = {}
    for key in dict.fromkeys(key for run in runs for key in run.settings):
        name, stating = key[0], [run for run in runs if key in run.settings]
        wanted = sum(name != "interconnect" or run.layout.gpus > 1 for run in runs)
        is_whole[name] = is_whole.get(name, True) and len(stating) == wanted
        if len(_values(stating, key)) == 1:
            continue
        if name == "hardware" and len(_values(series.runs, key)) == len(_values(series.reference, key)) == 1:
            series.other_hardware = True
        elif name == LOAD and series.mode == "replicas" and _is_in_step(stating, key):
            series.in_step.append(stating[0].settings[key][0])
        else:
            refusals.append(_refusal(series, stating, key))
    if refusals:
        raise InputError("\n".join(refusals))
    if (bare := [run for run in runs if run.unit_s is None]) and len(bare) < len(runs):
        place = f"{bare[0].source}, line {bare[0].line}"
        raise InputError(f"{place}: {quote(bare[0].label)} has no unit, and other runs do; give it one, as in _ms")
    is_whole["percentile"] = is_whole.get("percentile", False) or runs[0].kind != "latency"
    series.missing = [name for name in FIELDS if not is_whole.get(name)]


def _values(runs: Sequence[Run], key: tuple[str, str]) -> dict[str, list[Run]]:
    """The runs, by what they say of one setting."""
    values = defaultdict(list)
    for run in runs:
        if key in run.settings:
            values[canonical(key[0], run.settings[key][1])].append(run)
    return values


def _is_in_step(runs: Sequence[Run], key: tuple[str, str]) -> bool:
    try:
        each = [float(run.settings[key][1]) / run.layout.count("replicas") for run in runs]
    except ValueError:
        return False
    is_one_replicas = has(key[1], "per (?:gpu|device|replica|pod|node)|micro|local|max|mbs")
    return not is_one_replicas and all(math.isclose(load, each[0]) for load in each)


def _refusal(series: Series, runs: Sequence[Run], key: tuple[str, str]) -> str:
    source, column, told = series.runs[0].source, runs[0].settings[key][0], []
    for same in list(_values(runs, key).values())[:4]:
        first = same[0]
        lines = format_lines(run.line for run in same if run.source == first.source)
        told.append(f"{quote(first.settings[key][1])} on {lines}" + f" of {first.source}" * (first.source != source))
    fix = "run them alike"
    if key[0] == LOAD and series.mode is None and _is_in_step(runs, key):
        fix = "if these are replicas, each with the same load, give --mode replicas"
    elif column and len(_values(series.runs, key)) > 1:
        fix += f", or judge each apart with --group-by {quote(column)}"
    return f"{source}: cannot compare runs that differ in {key[0]}: {'; '.join(told)}; {fix}"
