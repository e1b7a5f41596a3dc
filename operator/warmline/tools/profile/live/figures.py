"""What a sweep's samples say: each batch's time, the stages, and what disturbed them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean, median

from warmline.tools.profile.format import Breakdown, Point, Stages
from warmline.tools.profile.live.sweep import Sample
from warmline.tools.serving.statistics import STAGES, Counters

# Past this, the first and second halves of a sweep are said to disagree.
_MAX_DRIFT = 0.1
_MIN_ALONE = 3
_MIN_FOREIGN = 10


def usable(samples: Sequence[Sample]) -> list[Sample]:
    """Without the cache's answers; and at each size, without those that met other traffic, if enough are left."""
    missed = [each for each in samples if not each.hit_cache or not each.is_alone]
    alone = Counter(each.batch_size for each in missed if each.is_alone)
    return [each for each in missed if each.is_alone or alone[each.batch_size] < _MIN_ALONE]


def points_of(samples: Sequence[Sample]) -> list[Point]:
    """By the size that ran, which is larger than the size sent if the batcher added others' requests."""
    points = [
        Point(batch_size=size, latency_s=max(sample.gained.batch_ns[size] / count / 1e9, 1e-9))
        for sample in samples
        for size, count in sample.gained.batches.items()
        if size >= 1
    ]
    # A size that other clients caused only now and then would put its noise in the table.
    counts = Counter(each.batch_size for each in points)
    enough = {sample.batch_size for sample in samples} | {size for size in counts if counts[size] >= _MIN_FOREIGN}
    return [each for each in points if each.batch_size in enough] or points


def breakdowns_of(samples: Sequence[Sample], *, with_network: bool) -> tuple[Breakdown, ...]:
    breakdowns = []
    for size in sorted({each.batch_size for each in samples}):
        same = [each for each in samples if each.batch_size == size]
        requests = sum(each.gained.requests for each in same)
        is_alone = all(each.is_alone for each in same)
        client_s = fmean(each.client_s for each in same) if with_network and is_alone else None
        steps = {name: _stages([each.steps[name] for each in same], requests) for name in same[0].steps}
        whole = _stages([each.gained for each in same], requests, client_s, sum(s.queue_s or 0 for s in steps.values()))
        load = f"batch {size}" if is_alone else f"batch {size}, with other traffic"
        breakdowns.append(Breakdown(load=load, stages=whole, steps=steps))
    return tuple(breakdowns)


def _stages(gains: Sequence[Counters], requests: int, client_s: float | None = None, more_queue_s: float = 0) -> Stages:
    """Triton adds its steps' work to an ensemble's own, but not their queues."""
    queue_s, input_s, compute_s, output_s, server_s = (
        sum(each.stage_ns[stage] for each in gains) / requests / 1e9 for stage in (*STAGES, "success")
    )
    stages = {"queue_s": queue_s + more_queue_s, "input_s": input_s, "compute_s": compute_s, "output_s": output_s}
    stages["rest_s"] = max(0.0, (server_s if client_s is None else client_s) - sum(stages.values()))
    return Stages(**{name: round(seconds, 9) for name, seconds in stages.items()})


def drift_of(samples: Sequence[Sample]) -> float | None:
    """By what share the later rounds were slower than the earlier ones, if every size agrees that it is much."""
    times_ns = defaultdict(list)
    for sample in samples:
        if sample.is_alone and sample.gained.batch_ns:
            times_ns[sample.batch_size].append(sample.gained.batch_ns.total())
    halves = [(each[: len(each) // 2], each[len(each) // 2 :]) for each in times_ns.values() if len(each) >= 6]
    changes = [median(later) / median(earlier) - 1 for earlier, later in halves]
    is_agreed = bool(changes) and (min(changes) > 0 or max(changes) < 0)
    return median(changes) if is_agreed and abs(median(changes)) > _MAX_DRIFT else None


def slowest_step(samples: Sequence[Sample], instances: dict[str, int]) -> str:
    """The step of an ensemble whose instances were busiest."""
    return max(instances, key=lambda name: sum(each.steps[name].batch_ns.total() for each in samples) / instances[name])


def steps_with_other_callers(samples: Sequence[Sample]) -> list[str]:
    """An ensemble calls each step equally often for every request that the cache does not answer."""
    missed = [each for each in samples if not each.hit_cache]
    return [name for name in samples[0].steps if len({each.steps[name].requests for each in missed}) > 1]
