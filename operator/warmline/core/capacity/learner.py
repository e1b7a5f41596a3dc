"""Keeps the capacity current: across ticks, rollouts, and changes in the model's speed."""

from dataclasses import dataclass, field

from warmline.api.spec import Profile, Slo, Spec
from warmline.core.capacity.estimate import Capacity, Source, estimate_capacity
from warmline.core.capacity.evidence import Evidence, gather, leading_template
from warmline.core.capacity.reading import Reading, read_backlog, read_evidence, read_profile
from warmline.core.demand import Demand
from warmline.core.pods.fleet import Fleet

_NO_PROFILE = Profile()
# An estimate is the costly part of a decision, so one that has stopped moving is kept for longer.
_MOVING_SAMPLES, _SETTLED_SAMPLES = 2, 8
_SETTLED_CHANGE = 0.005


@dataclass(frozen=True, slots=True)
class Learner:
    evidence: Evidence = field(default_factory=Evidence)
    # The last reading from before the evidence was started anew.
    previous: Reading | None = None
    capacity: Capacity | None = None
    estimated_at_s: float = 0.0
    estimated_for: tuple[Slo, Profile] | None = None
    samples_to_keep: int = _MOVING_SAMPLES


def learn_capacity(learner: Learner, policy: Spec, fleet: Fleet, demand: Demand, now_s: float) -> Learner:
    evidence, previous, capacity = learner.evidence, learner.previous, learner.capacity
    reading = capacity.reading if capacity and capacity.source != "Policy" else None
    template = leading_template(fleet, evidence.template)
    if template != evidence.template:
        evidence, previous = Evidence(template), reading
    instances = capacity.reading.weakest.instances if capacity else 1
    evidence = gather(evidence, fleet, demand, instances, policy.slo, now_s)
    speed_change = evidence.speed_change
    if speed_change is not None:
        evidence, previous = evidence.without_timings(), reading.slowed(speed_change) if reading else None

    profile = policy.profile or _NO_PROFILE
    is_current = (
        capacity is not None
        and previous is learner.previous
        and learner.estimated_for == (policy.slo, profile)
        and 0 <= now_s - learner.estimated_at_s < (learner.samples_to_keep - 0.5) * fleet.sample_s
        and abs(demand.items_per_request / capacity.items_per_request - 1) < 0.1
    )
    if is_current:
        return Learner(
            evidence, previous, capacity, learner.estimated_at_s, learner.estimated_for, learner.samples_to_keep
        )

    learned = read_evidence(evidence, profile, demand)
    if (
        learned is None
        and capacity is not None
        and capacity.source == "Learned"
        and previous is learner.previous
        and evidence.fit.line()
    ):
        # A long silence has faded the evidence.
        previous = capacity.reading
    was_attainable = capacity is None or capacity.is_attainable
    candidates: list[tuple[Reading | None, Source]] = [
        (learned, "Policy" if profile.fixed else "Learned"),
        (None if profile.fixed else previous, "PreviousFit"),
        (read_profile(profile), "Policy"),
        (read_backlog(evidence.backlog) if previous is None else None, "Learned"),
    ]
    capacity = next(
        (
            estimate_capacity(reading, source, evidence.levels, policy.slo, demand.items_per_request, was_attainable)
            for reading, source in candidates
            if reading is not None
        ),
        None,
    )
    samples_to_keep = _SETTLED_SAMPLES if _has_settled(learner.capacity, capacity) else _MOVING_SAMPLES
    return Learner(evidence, previous, capacity, now_s, (policy.slo, profile), samples_to_keep)


def _has_settled(old: Capacity | None, new: Capacity | None) -> bool:
    if old is None or new is None or new.likely_items_per_s > 1.2 * new.low_items_per_s:
        return False
    return abs(new.likely_items_per_s / old.likely_items_per_s - 1) < _SETTLED_CHANGE
