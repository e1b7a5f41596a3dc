"""Holds the figures to their targets. A figure that rests on too little is not judged, and that is no pass."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import NamedTuple

from benchmarks.scale.figures import FIVE_MINUTES_S, Figures
from benchmarks.scale.plan import TICK_S

_MOST_CORES = 0.5
_MOST_MEMORY_MIB = 600
_MOST_QUERIES_PER_TICK = 20
_LONGEST_REACTION_S = TICK_S + 2
_FEWEST_SURGES = 100
# The first and the last minutes of the 14 days may be lost to rounding, and to the time that the set-up takes.
_FULL_HISTORY_MINUTES = 0.99 * 14 * 24 * 60


class Verdict(Enum):
    MET = "met"
    MISSED = "**missed**"
    NOT_JUDGED = "not judged"


class Row(NamedTuple):
    title: str
    # One for each run.
    cells: list[str]
    target: str
    verdict: Verdict
    # Why it was not judged.
    lack: str = ""


def judge(runs: Sequence[Figures]) -> list[Row]:
    """`runs` are in order of size. The largest is judged, and its growth from the smallest."""
    last = runs[-1]
    record = last.record

    def row(title: str, cell: Callable[[Figures], str], target: str, holds: bool, lack: str | bool = False) -> Row:
        verdict = Verdict.MISSED if not holds else Verdict.NOT_JUDGED if lack else Verdict.MET
        return Row(title, [cell(run) for run in runs], target, verdict, lack if holds and lack else "")

    loaded = sum(minutes >= _FULL_HISTORY_MINUTES for minutes in record.history_minutes)
    return [
        row(
            "operator CPU, steady",
            lambda run: f"{run.cores:.3f} cores",
            f"at most {_MOST_CORES} cores",
            last.cores <= _MOST_CORES,
            (record.ticks < record.window_s / TICK_S - 2 and f"only {record.ticks:.0f} ticks")
            or (record.policies_with_gpus < record.policies and f"{record.policies_with_gpus} policies had GPUs"),
        ),
        row(
            "memory with full history: peak, and at the end",
            lambda run: f"{run.record.peak_memory_mib:.0f}, {run.record.end_memory_mib:.0f} MiB",
            f"at most {_MOST_MEMORY_MIB} MiB",
            record.peak_memory_mib <= _MOST_MEMORY_MIB,
            loaded < record.policies and f"{loaded} policies had 14 days",
        ),
        row(
            "Prometheus queries a tick",
            lambda run: f"{run.queries_per_tick:.1f}",
            f"at most {_MOST_QUERIES_PER_TICK}",
            last.queries_per_tick <= _MOST_QUERIES_PER_TICK,
            not record.queries and "Prometheus counted none",
        ),
        row(
            "a queue's growth to the scale write: p50, p99, longest",
            lambda run: ", ".join(f"{run.reaction_s(share):.1f}" for share in (0.5, 0.99, 1)) + " s",
            f"p99 at most {_LONGEST_REACTION_S} s",
            last.reaction_s(0.99) <= _LONGEST_REACTION_S,
            len(last.reactions_s) < _FEWEST_SURGES and f"only {len(last.reactions_s)} surges",
        ),
        row(
            "most API writes in five minutes for a policy that stayed the same",
            lambda run: f"{max(run.quiet_writes.values(), default=0)}, over {len(run.quiet_writes)} policies",
            "at most 1",
            max(last.quiet_writes.values(), default=0) <= 1,
            (record.window_s < FIVE_MINUTES_S and "the window was under five minutes")
            or (2 * len(last.quiet_writes) < record.policies and "under half of the policies stayed the same"),
        ),
        _growth(runs),
    ]


def _growth(runs: Sequence[Figures]) -> Row:
    title, first, last = "growth of CPU, memory, queries, API requests", runs[0], runs[-1]
    linear = last.record.policies / first.record.policies
    if linear == 1:
        return Row(title, [""] * len(runs), "no worse than linear", Verdict.NOT_JUDGED, "only one size")
    ratios = [large / max(small, 1e-9) for small, large in zip(_costs(first), _costs(last), strict=True)]
    cells = [*[""] * (len(runs) - 1), ", ".join(f"{ratio:.1f}x" for ratio in ratios)]
    return Row(title, cells, f"each at most {linear:g}x", Verdict.MET if max(ratios) <= linear else Verdict.MISSED)


def _costs(run: Figures) -> tuple[float, ...]:
    return run.cores, run.record.peak_memory_mib, run.queries_per_tick, run.writes_per_minute + run.reads_per_minute


def passes(rows: Sequence[Row], *, is_trial: bool) -> bool:
    """A trial may leave rows unjudged; the default run may not."""
    return all(row.verdict is Verdict.MET or (is_trial and row.verdict is Verdict.NOT_JUDGED) for row in rows)
