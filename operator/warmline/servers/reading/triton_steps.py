"""Tells the models that a Triton model calls from those that only share its pod, and adds their work to its load."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING

from warmline.core.observation import PodLoad
from warmline.servers.reading.server import (
    Scrape,
    Values,
)
from warmline.servers.reading.triton_counters import (
    BATCHES,
    CACHE_HITS,
    ERRORS,
    ITEMS,
    PENDING,
    QUEUE_US,
    REQUEST_US,
    SUCCESS,
    Work,
    lifetime,
    mean_time_s,
)

if TYPE_CHECKING:
    from warmline.api.spec import Server

_MOST_CANDIDATE_STEPS = 12
# Requests are in flight at a window's ends, so the sums never quite agree.
_STEPS_TOLERANCE = 0.03
# The share of a called model's requests that may come from elsewhere, such as a warm-up.
_OTHER_CALLERS_SHARE = 0.001


def with_other_models(load: PodLoad, server: Server, entry: Work, work: Mapping[str, Work], after: Scrape) -> PodLoad:
    """Adds what the pod's other models did, each as a step or as a neighbour."""
    life = lifetime(after.models[server.model])
    lives = {model: lifetime(after.models[model]) for model in server.steps or work}
    names = server.steps or _called_by(entry, life, work, lives, load.duration_s)
    steps, busiest = [work[name] for name in names], entry
    failures, errors, waited_s = load.failures, load.errors, 0.0
    if _is_ensemble_of(life, [lives[name] for name in names]):
        most = max((step.failures for step in steps), default=0.0)
        failures, errors = counted_once(failures, most, errors + sum(step.growth[ERRORS] for step in steps))
        # Its steps wait, and the one that has been busiest sets its capacity.
        busiest = work[max(names, key=lambda name: lives[name].busy_s)] if names else entry
    else:
        waited_s = _wait_for_calls_s(entry, steps)
    queues = [(entry, 1.0), *((step, _calls_per_request(entry, step, steps)) for step in steps)]
    counts = [each.pending / calls for each, calls in queues if each.pending is not None]
    other_busy_s = 0.0
    for model, done in work.items():
        if model in names or not done.busy_s or done.is_ensemble:
            continue
        # One window may have too few requests to show an ensemble.
        if not (lives.get(model) or lifetime(after.models[model])).is_ensemble:
            gpus = _gpus(after.models[model])
            shared = gpus and gpus.union(*(_gpus(after.models[name]) for name in (server.model, *names)))
            other_busy_s += done.busy_s / max(1, len(shared))
    return replace(
        load,
        failures=failures,
        errors=errors,
        batches=busiest.growth[BATCHES],
        mean_queue_s=busiest.mean_s(QUEUE_US) + waited_s,
        mean_compute_s=busiest.mean_compute_s - waited_s,
        pending=sum(counts) if counts else None,
        pending_growth=sum(each.growth[PENDING] / calls for each, calls in queues),
        other_busy_share=other_busy_s / load.duration_s,
    )


def _called_by(
    entry: Work, life: Work, work: Mapping[str, Work], lives: Mapping[str, Work], duration_s: float
) -> Sequence[str]:
    """The models that the entry calls, as far as the counters show. `life` and `lives` are since each was loaded."""
    if not life.computed or not lives:
        return ()
    is_ensemble = life.is_ensemble
    # A called model's count is ahead by the requests that have begun, and have failed or not yet ended.
    running = 2 + 2 * max(entry.compute_s / duration_s, life.computed / max(1.0, life.growth[BATCHES]))
    ahead = running + life.failures
    if is_ensemble:
        ahead += sum((each.pending or 0.0) + max(0.0, -each.growth[PENDING]) for each in work.values())
    calls = {name: _calls(entry, life, work[name], each, running, ahead) for name, each in lives.items()}
    if not is_ensemble:
        # The steps of one ensemble also have matching counts, although neither calls the other.
        if any(count and lives[name].is_ensemble for name, count in calls.items()):
            return ()
        return [name for name, count in calls.items() if count and lives[name].mean_s(REQUEST_US) < life.mean_compute_s]

    # An ensemble's compute time is the sum of its steps'.
    others = {name: each for name, each in lives.items() if each.computed and not each.is_ensemble}
    once = {name: each.compute_s / each.growth[SUCCESS] for name, each in others.items()}
    kept = {name: _part_s(life, work[name], each, calls[name]) for name, each in others.items() if calls[name]}
    if steps := adding_up(kept, life.mean_compute_s, range(len(kept), 0, -1)):
        return steps
    # The rest is a step that is called a varying number of times, or one that has other callers too.
    left_s = life.mean_compute_s - sum(kept.values())
    rest = [name for name in others if name not in kept and others[name].growth[SUCCESS] >= life.computed - running]
    for parts in ({name: others[name].compute_s / life.computed for name in rest}, {name: once[name] for name in rest}):
        if steps := adding_up(parts, left_s, range(1, min(3, len(parts)) + 1), life.mean_compute_s):
            return [*kept, *steps]
    return list(kept)


def _part_s(life: Work, step: Work, its_life: Work, calls: int) -> float:
    """A step's part of an ensemble's mean compute time. The calls that it is ahead by took as long as the latest."""
    latest = step if step.growth[SUCCESS] else its_life
    ahead = its_life.growth[SUCCESS] - calls * life.computed
    return (its_life.compute_s - ahead * latest.compute_s / latest.growth[SUCCESS]) / life.computed


def _calls(entry: Work, life: Work, other: Work, its_life: Work, running: float, ahead: float) -> int:
    """How often the other model runs for each request, batch or item of the entry. 0 if that is no whole number."""
    for own, its in ((SUCCESS, SUCCESS), (BATCHES, SUCCESS), (ITEMS, ITEMS)):
        base, lately = (each.computed if own == SUCCESS else each.growth[own] for each in (life, entry))
        size = max(1.0, base / life.computed)
        count, stray = its_life.growth[its], _OTHER_CALLERS_SHARE * base
        calls = math.ceil(count / (base + size * ahead + stray))
        # Among too few requests, any count is near some multiple.
        is_clear = 0 < 4 * calls * size * (running if calls == 1 else ahead) <= base
        # A batch is counted just after it has answered.
        behind = 1 + count / max(1.0, its_life.growth[BATCHES])
        is_multiple = is_clear and count >= calls * (base - stray) - behind
        if is_multiple and abs(other.growth[its] - calls * lately) <= calls * size * ahead:
            return calls
    return 0


def adding_up(parts: Mapping[str, float], total: float, sizes: range, whole: float = 0.0) -> Sequence[str]:
    """Those that make the total, of the first size that has any. The tolerance is of `whole`, if that is more."""
    for size in sizes if len(parts) <= _MOST_CANDIDATE_STEPS else ():
        gap, names = min((abs(sum(map(parts.__getitem__, each)) - total), each) for each in combinations(parts, size))
        if gap <= _STEPS_TOLERANCE * max(total, whole):
            return names
    return ()


def _is_ensemble_of(life: Work, steps: Sequence[Work]) -> bool:
    """Otherwise it calls its steps from inside `execute`, as a BLS model does."""
    if not steps:
        return life.is_ensemble
    # Looking in the cache counts as queue time.
    is_cached = life.growth[CACHE_HITS] > 0
    return life.never_waits or (is_cached and life.compute_s <= 1.001 * sum(step.compute_s for step in steps))


def _wait_for_calls_s(entry: Work, steps: Sequence[Work]) -> float:
    """The part of a batch's compute time in which its calls were queued. Calls may overlap, so it is bounded."""
    queued_us, total_us = (sum(step.growth[metric] for step in steps) for metric in (QUEUE_US, REQUEST_US))
    share = min(1.0, queued_us / total_us) if total_us else 0.0
    return min(mean_time_s(queued_us, entry.growth[BATCHES]), share * entry.mean_compute_s)


def _gpus(values: Values) -> set[str]:
    return {part.partition(" ")[2] for metric, part in values if metric == BATCHES} - {""}


def counted_once(counted: float, step_failures: float, step_errors: float) -> tuple[float, float]:
    """An ensemble's failures and errors. Triton counts each twice, so they are halved unless a step counts more."""
    failures = max(counted / 2, min(counted, step_failures))
    return failures, min(failures, step_errors)


def _calls_per_request(entry: Work, step: Work, steps: Sequence[Work]) -> float:
    """A step that is called once also does more than the entry, by what has queued up at later steps."""
    begun = entry.computed + sum(max(0.0, each.growth[PENDING]) for each in steps if each is not step)
    return step.computed / entry.computed if entry.computed and step.computed > 1.25 * begun else 1.0
