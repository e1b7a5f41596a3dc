"""Sorts runs into series, in each of which only the shards, or only the replicas, change."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from warmline.errors import InputError
from warmline.tools.validate.scaling.names import Mode
from warmline.tools.validate.scaling.table import Run

MAX_SERIES = 200


@dataclass(frozen=True, slots=True)
class Series:
    # None where nothing tells shards from replicas.
    mode: Mode | None
    # The replicas in a series of shards, and the shards in one of replicas.
    held: int | None
    runs: Sequence[Run]
    reference: Sequence[Run] = ()

    @property
    def counts(self) -> list[int]:
        return sorted({run.layout.count(self.mode) for run in self.runs})


def find_series(runs: Sequence[Run], reference: Sequence[Run] = ()) -> list[Series]:
    tables: dict[tuple[tuple[str, ...], str], list[Run]] = {}
    for run in runs:
        tables.setdefault((run.group, run.column), []).append(run)
    found = [series for table in tables.values() for series in _split(table) if len(series.counts) > 1]
    if not found:
        first = runs[0]
        if len({run.layout.gpus for run in runs}) == 1:
            cause = f"every run has the same number of GPUs, {first.layout.gpus}; add runs with more or fewer"
        else:
            cause = "no two runs differ only in their shards, or only in their replicas; add a baseline that does"
        raise InputError(f"{first.source}, line {first.line}: {cause}")
    if len(found) > MAX_SERIES:
        raise InputError(f"{runs[0].source}: over the limit of {MAX_SERIES} series; choose with --value-column")
    if not reference:
        return found
    found = [replace(series, reference=_reference_for(series, reference)) for series in found]
    if not any(series.reference for series in found):
        raise InputError(
            f"{reference[0].source}: no run has the GPUs, mode and group of one in {runs[0].source}, "
            "so there is nothing to compare; shards are not compared with replicas"
        )
    return found


def _held(run: Run, mode: Mode | None) -> int | None:
    if mode is None or run.layout.shards is None:
        return 1 if mode else None
    return run.layout.replicas if mode is Mode.SHARDS else run.layout.shards


def _split(runs: Sequence[Run]) -> Iterator[Series]:
    if all(run.layout.shards is None for run in runs):
        yield Series(None, None, runs)
        return
    for mode in Mode:
        own = [run for run in runs if run.layout.mode in (mode, None)]
        # One GPU is the baseline of either mode, whichever it is listed under.
        if all(run.layout.gpus > 1 for run in own):
            own += [run for run in runs if run.layout.gpus == 1]
        by_held: dict[int | None, list[Run]] = {}
        for run in own:
            by_held.setdefault(_held(run, mode), []).append(run)
        yield from (Series(mode, held, members) for held, members in by_held.items())


def _reference_for(series: Series, reference: Sequence[Run]) -> list[Run]:
    """Runs of another metric are kept if there are none of this one, so that they are refused by name."""
    first, gpus = series.runs[0], {run.layout.gpus for run in series.runs}
    alike = [
        run
        for run in reference
        if run.group == first.group
        and run.layout.gpus in gpus
        and (series.mode is None or run.layout.shards is None or _held(run, series.mode) == series.held)
    ]
    shards = {run.layout.shards == 1 for run in alike if run.layout.gpus > 1}
    if series.mode is None and len(shards) > 1:
        raise InputError(f"{first.source}: the reference has both shards and replicas; say which these are with --mode")
    # Where only one table tells shards from replicas, the other is taken to be laid out alike.
    layouts = {run.layout.gpus: run.layout for run in series.runs}
    alike = [replace(run, layout=layouts[run.layout.gpus]) for run in alike]

    def named(run: Run, field: str) -> str:
        return next((each.cell for each in run.settings if each.field == field), "")

    for fields in (("metric", "percentile"), ("metric",)):
        if same := [run for run in alike if all(named(run, each) == named(first, each) for each in fields)]:
            return same
    return alike
