"""Keeps the capacity current: measures the pods' speeds, stores their samples, and updates the estimate."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from warmline.api.spec import Profile, Slo, Spec
from warmline.core.capacity.backlog import Backlogs, track_backlogs
from warmline.core.capacity.curve import shares_above, times_of
from warmline.core.capacity.estimate import Capacity, CapacityInputs, Source, estimate_capacity
from warmline.core.capacity.evidence import Evidence, gather
from warmline.core.capacity.levels import Level
from warmline.core.capacity.priors import fit_model
from warmline.core.capacity.speeds import Speeds, load_ratio, measure_speeds
from warmline.core.demand import Demand
from warmline.core.models.model import Floats
from warmline.core.pods.fleet import Fleet
from warmline.core.queues.pressure import longest_wait_s
from warmline.core.shape import Shape, measure_shape
from warmline.core.timing import Timing

# An estimate is the costly part of a decision, so it is kept for a few samples, and longer once it has stopped moving.
_MOVING_SAMPLES, _SETTLED_SAMPLES, _SETTLED_CHANGE = 2, 8, 0.01
_SHAPE_CHANGE = 0.05
# After a rollout, the capacity is said to be the previous template's until the new one has served this many requests.
_OWN_REQUESTS = 300


@dataclass(frozen=True, slots=True)
class Learner:
    evidence: Evidence = field(default_factory=Evidence)
    speeds: Speeds = field(default_factory=Speeds)
    shape: Shape | None = None
    backlogs: Backlogs = field(default_factory=Backlogs)
    capacity: Capacity | None = None
    # The capacity is kept until this time, unless what it was worked out for changes.
    kept_until_s: float = 0.0
    estimated_for: tuple[Slo, Profile | None, tuple[tuple[float, int], ...], bool, bool] | None = None
    # The levels as they were before the samples that may turn out to be a jump of the demand.
    before_run: tuple[Level, ...] | None = None

    def awaits_speed(self, fleet: Fleet) -> bool:
        """Whether some pods may be slower than the capacity allows for: of a new template, or seen to be changing."""
        is_new = self.capacity is not None and self.capacity.source == "PreviousFit"
        speeds, template = self.speeds, None if is_new else self.evidence.template
        if any(sample.pod.template != template and not speeds.is_measured(sample) for sample in fleet.samples):
            return True
        return speeds.are_changing(fleet)

    def modelled_miss_shares(self, slowness: float, times_s: Floats) -> Floats | None:
        """The shares of requests above these latencies, on a pod of this speed at the present load."""
        if self.capacity is None or not self.backlogs.loads:
            return None
        model, shape, load = self.capacity.model, self.capacity.shape, max(1e-9, self.backlogs.loads[-1][1])
        load *= load_ratio([pod for pod in self.speeds.pods.values() if pod.slowness == slowness and pod.load])
        levels = [level for level in self.capacity.levels if times_of(level, "latency")]
        if not levels:
            return None
        level = max(levels, key=lambda each: each.weight / (1 + each.distance(load, shape, slowness) ** 2) ** 2)
        own_s, wanted_s = model.typical_s("latency", shape, np.array([level.scaled_load, load * slowness])).tolist()
        return shares_above(times_of(level, "latency"), times_s * own_s * level.slowness / (wanted_s * slowness))


def learn_capacity(
    learner: Learner,
    policy: Spec,
    fleet: Fleet,
    ignored: frozenset[str],
    demand: Demand | None,
    burstiness: float,
    timing: Timing,
    now_s: float,
) -> Learner:
    """Nothing is learned from the pods whose UIDs are in `ignored`."""
    if learner.capacity is None and learner.evidence.levels:
        # Restored evidence needs its model first, to check the pods' speeds before their samples are filed.
        learner = replace(_estimated(learner, policy, fleet, burstiness, now_s), kept_until_s=now_s)
    if demand is not None and any(sample.is_new for sample in fleet.samples):
        learner = _with_samples(learner, policy, fleet, ignored, demand, fleet.is_rolling_out(timing, now_s), now_s)
    return _estimated(learner, policy, fleet, burstiness, now_s)


def _estimated(learner: Learner, policy: Spec, fleet: Fleet, burstiness: float, now_s: float) -> Learner:
    evidence, speeds, shape, last = learner.evidence, learner.speeds, learner.shape, learner.capacity
    if shape is None:
        return learner
    full = evidence.saturation.believed(now_s) if evidence.saturation else None
    load = learner.backlogs.loads[-1][1] if learner.backlogs.loads else 0.0
    # When the requests or the samples stop, the estimate is brought up to date with the last of them.
    is_quiet = not fleet.samples or load < 1e-9
    inputs = policy.slo, policy.profile, tuple(group[:2] for group in speeds.groups), full is None, is_quiet
    is_kept = 0 < learner.kept_until_s - now_s <= _SETTLED_SAMPLES * fleet.sample_s or not fleet.samples
    if last and is_kept and inputs == learner.estimated_for and _is_alike(shape, last.shape):
        return learner

    fitted = fit_model(evidence, full, policy, shape, speeds.usual, burstiness)
    if fitted is None:
        return replace(learner, capacity=None)
    is_own = evidence.requests >= min(_OWN_REQUESTS, 0.999 * sum(level.means.requests for level in evidence.levels))
    source: Source = "Policy" if fitted.is_declared else "Learned" if is_own else "PreviousFit"
    is_draining = learner.backlogs.is_draining(now_s)
    known = CapacityInputs(
        fitted.model, fitted.used, full, speeds.groups, speeds.usual, shape, load, is_draining, source
    )
    capacity = estimate_capacity(known, policy.slo, longest_wait_s(policy.slo, policy.server.generates_tokens), last)
    samples = _SETTLED_SAMPLES if last and _is_unchanged(last, capacity) else _MOVING_SAMPLES
    kept_until_s = now_s + (samples - 0.5) * fleet.sample_s
    evidence = replace(evidence, levels=fitted.levels)
    return Learner(evidence, speeds, shape, learner.backlogs, capacity, kept_until_s, inputs, learner.before_run)


def _with_samples(
    learner: Learner,
    policy: Spec,
    fleet: Fleet,
    ignored: frozenset[str],
    demand: Demand,
    is_rolling_out: bool,
    now_s: float,
) -> Learner:
    shape: Shape | None = Shape(0.0, demand.items_per_request)
    if policy.server.generates_tokens:
        new = [sample.load for sample in fleet.samples if sample.is_new and sample.is_established]
        shape = measure_shape(learner.shape, new)
    if shape is None:
        return learner
    evidence, capacity, before_run = learner.evidence, learner.capacity, learner.before_run
    # A profile's figures are no measure of the pods.
    model = capacity.model if capacity and evidence.levels else None
    fitted_to = None if capacity and capacity.source == "PreviousFit" else evidence.template
    speeds = measure_speeds(learner.speeds, fleet, model, fitted_to, is_rolling_out, now_s)
    load = demand.items_per_s / fleet.ready
    backlogs = track_backlogs(
        learner.backlogs, fleet, load, longest_wait_s(policy.slo, policy.server.generates_tokens), now_s
    )
    if (template := _leading_template(fleet, evidence.template)) != evidence.template:
        evidence = evidence.as_prior_for(template)
        learner = replace(learner, kept_until_s=now_s)
        before_run = evidence.levels
    if demand.has_jumped and before_run is not None:
        # With few requests a jump takes several samples to detect, and those were stored under the load before it.
        evidence = replace(evidence, levels=before_run)
    if before_run is None or demand.run.duration_s <= fleet.sample_s:
        before_run = evidence.levels
    usable = tuple(each for each in fleet.samples if each.pod.uid not in ignored)
    if model is not None and not evidence.requests:
        # A new template's first samples would otherwise be stored under the speed of the old one.
        usable = tuple(filter(speeds.is_measured, usable))
    evidence = gather(evidence, replace(fleet, samples=usable), demand, shape, speeds, backlogs, policy.slo, now_s)
    return Learner(evidence, speeds, shape, backlogs, capacity, learner.kept_until_s, learner.estimated_for, before_run)


def _leading_template(fleet: Fleet, current: str) -> str:
    """The template to learn. It changes only on a majority, so that an even canary does not make it flap."""
    counts = Counter(sample.pod.template for sample in fleet.samples)
    template, count = counts.most_common(1)[0]
    return template if count > counts[current] else current


def _is_unchanged(old: Capacity, new: Capacity) -> bool:
    changes = new.likely_items_per_s / old.likely_items_per_s, new.low_items_per_s / old.low_items_per_s
    return all(abs(change - 1) < _SETTLED_CHANGE for change in changes)


def _is_alike(new: Shape, old: Shape) -> bool:
    is_held_alike = abs(new.transferred_tokens - old.transferred_tokens) < _SHAPE_CHANGE * old.context_tokens
    return is_held_alike and new.distance(old) < _SHAPE_CHANGE
