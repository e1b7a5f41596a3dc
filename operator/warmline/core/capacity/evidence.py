"""Stores each tick's samples under the load and the pod speed that they were measured at."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from statistics import fmean

from warmline.api.spec import Slo
from warmline.core.capacity.backlog import Backlogs, Saturation, track_saturation
from warmline.core.capacity.levels import Level, faded, with_level
from warmline.core.capacity.speeds import Speeds, load_ratio
from warmline.core.demand import Demand, is_settled
from warmline.core.latency import SUMMARY_WINDOW_S, ObjectiveName, Times, bracket, read_times, targets_s
from warmline.core.means import added, means_of
from warmline.core.models.batch import instances_shown
from warmline.core.models.token_speed import SpeedFit
from warmline.core.observation import PodLoad
from warmline.core.pods.fleet import Fleet, Sample
from warmline.core.queues.pressure import longest_wait_s, saturated
from warmline.core.shape import Shape

# A pod's latency summaries overlap from one sample to the next, so little is lost by reading this many pods a tick, in
# turn.
_MOST_TIMED_PODS = 4
# One tick adds at most this many error budgets of misses, plus a fixed number, since a small fleet's misses come in
# bursts.
_MOST_BUDGETS, _CLUMP_MISSES = 10, 20
# After a rollout the old measurements count for this little, so that new ones soon outweigh them.
_PRIOR_REQUESTS, _PRIOR_ROWS = 1000, 300
# They are dropped once the new template has served this many requests.
_PRIOR_KEPT_REQUESTS = 3000
_OVERLOAD_SHARE = 0.97
# Clients that gave up, for each that was served.
_LOST_IN_OVERLOAD = 0.2


@dataclass(frozen=True, slots=True)
class Evidence:
    """All that has been measured of one pod template."""

    template: str = ""
    # The requests served by this template. If the levels hold more, the rest are from an earlier template.
    requests: float = 0.0
    levels: tuple[Level, ...] = ()
    saturation: Saturation | None = None
    token_fit: SpeedFit = field(default_factory=SpeedFit)
    # The most batches that one sample has shown to run at once.
    instances: int = 1

    def as_prior_for(self, template: str) -> "Evidence":
        levels = tuple(replace(level.limited_to(_PRIOR_REQUESTS), is_inherited=True) for level in self.levels)
        return Evidence(template, 0.0, levels, None, self.token_fit.limited_to(_PRIOR_ROWS))


def gather(
    evidence: Evidence,
    fleet: Fleet,
    demand: Demand,
    shape: Shape,
    speeds: Speeds,
    backlogs: Backlogs,
    slo: Slo,
    now_s: float,
) -> Evidence:
    groups: dict[float, list[Sample]] = {}
    for sample in fleet.samples:
        speed, pod = speeds.of(sample), sample.pod
        # A pod's first sample may hold its first, slow requests.
        is_warm = sample.load.start_s >= (pod.start.ready_s or now_s) + fleet.sample_s
        is_valid = not speed.is_changing and pod.uid not in speeds.collapsed
        if sample.is_new and sample.is_established and is_warm and is_valid and pod.template == evidence.template:
            groups.setdefault(speed.slowness, []).append(sample)
    # While many pods change speed, no speed is reliable, and samples stored under a wrong one would reinforce it.
    if not groups or demand.items_per_s < 1e-9 or speeds.are_changing(fleet):
        return evidence
    requests = sum(sample.load.requests for samples in groups.values() for sample in samples)
    levels, fit = faded(evidence.levels, fleet.sample_s, requests, slo.miss_budget), evidence.token_fit
    noise_share = demand.noise_items_per_s / demand.items_per_s
    far_s, higher_s, lower_s = backlogs.changes_s(noise_share)
    full: list[tuple[PodLoad, float]] = []
    served = 0.0
    for slowness, samples in groups.items():
        pods = [speeds.of(sample) for sample in samples]
        ratio = 1.0 if len(samples) == fleet.ready else load_ratio(pods)
        items_per_s = backlogs.loads[-1][1] * ratio
        if samples[0].load.tokens is not None:
            fit = fit.with_samples(samples, shape, slowness)
        overloaded = saturated(samples, longest_wait_s(slo, samples[0].load.tokens is not None))
        if 2 * len(overloaded) > len(samples) and not _hides_idle_pods(samples, backlogs):
            full += [(sample.load, slowness) for sample in overloaded]
        # A change of speed leaves a queue as a change of load does.
        changed_s = max(pod.changed_at_s for pod in pods)
        changes_s = far_s, max(higher_s, changed_s), lower_s
        timely = [sample for sample in samples if backlogs.is_of_present_load(sample, changes_s, 0.0)]
        usual = fmean([pod.offset for pod in pods])
        means = added(means_of(sample.load, speeds.of(sample).offset / usual) for sample in timely)
        is_mixed = samples[0].load.tokens is None and bool(levels) and backlogs.has_jumped(noise_share)
        if not timely or is_mixed or not is_settled(fleet) or _is_overload(samples, items_per_s):
            continue
        if not overloaded and means.requests >= 20:
            served = max(served, slowness * min(items_per_s, means.items_per_s))
        timed = _timed_loads(timely, backlogs, changes_s, int(now_s / fleet.sample_s))
        times = {name: each for name, at_s in targets_s(slo).items() if (each := _pooled(timed, name, at_s, slo))}
        new = Level(items_per_s, Shape(shape.prompt_tokens, shape.output_tokens), slowness, means, times)
        levels = with_level(levels, new, noise_share, slo.miss_budget)
    if evidence.requests >= _PRIOR_KEPT_REQUESTS and any(level.is_inherited for level in levels):
        own = tuple(level for level in levels if not level.is_inherited)
        levels = own if sum(level.means.requests for level in own) >= _PRIOR_REQUESTS else levels
    saturation = track_saturation(evidence.saturation, full, served, shape, now_s)
    instances = max(instances_shown(each.load, speeds.noise) for samples in groups.values() for each in samples)
    return Evidence(
        evidence.template, evidence.requests + requests, levels, saturation, fit, max(instances, evidence.instances)
    )


def _is_overload(samples: Sequence[Sample], items_per_s: float) -> bool:
    """Most pods have a queue, and the load is all that they complete. Times then depend on how long that has lasted."""
    loads = [sample.load for sample in samples if _is_behind(sample.load)]
    rates = [load.items / load.duration_s for load in loads]
    return 2 * len(rates) > len(samples) and items_per_s >= _OVERLOAD_SHARE * fmean(rates)


def _hides_idle_pods(samples: Sequence[Sample], backlogs: Backlogs) -> bool:
    """A gateway's mean is of all pods, and those that came after the queues began have no part in them."""
    began_s = min((run.since_s for run in backlogs.runs.values()), default=0.0)
    return samples[0].load.is_latency_only and any((each.pod.start.ready_s or 0.0) > began_s for each in samples)


def _is_behind(load: PodLoad) -> bool:
    return load.is_backlogged or _is_falling_behind(load) or load.abandoned > _LOST_IN_OVERLOAD * load.requests


def _is_falling_behind(load: PodLoad) -> bool:
    """The first samples of an overload. The requests that were served have not yet waited long."""
    is_batched = load.tokens is None and not load.is_latency_only
    return is_batched and load.batches >= 1 and load.waiting > 1.5 * load.requests / load.batches + 1


def _timed_loads(
    samples: Sequence[Sample], backlogs: Backlogs, changes_s: tuple[float, float, float], turn: int
) -> list[PodLoad]:
    """The samples whose latency can be read by itself. A batch server's means are read later, summed over samples."""
    if samples[0].load.tokens is not None or samples[0].load.end_to_end is not None:
        return [sample.load for sample in samples]
    stride = -(-len(samples) // _MOST_TIMED_PODS)
    return [
        sample.load
        for sample in samples[turn % stride :: stride]
        if sample.load.latency_quantiles and backlogs.is_of_present_load(sample, changes_s, SUMMARY_WINDOW_S)
    ]


def _pooled(loads: Sequence[PodLoad], name: ObjectiveName, target_s: float, slo: Slo) -> Times | None:
    read = [times for load in loads if (times := read_times(load, name, target_s)) and times.requests > 1e-6]
    if not read:
        return None
    pooled = reduce(Times.plus, read)
    if shed := sum(load.failures - load.errors for load in loads if load.tokens or load.end_to_end):
        # A limit on the queue keeps the times short at any load. What it turns away is missed all the same.
        pooled = pooled._replace(requests=pooled.requests + shed, above=tuple([n + shed for n in pooled.above]))
    most_misses = _MOST_BUDGETS * slo.miss_budget * pooled.requests + _CLUMP_MISSES
    misses = bracket(pooled, target_s).above_upper
    return pooled if misses <= most_misses else pooled.scaled(most_misses / misses)
