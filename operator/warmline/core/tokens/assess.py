"""Steps 2 and 5 for a server that generates tokens."""

from dataclasses import dataclass, field
from statistics import fmean

from warmline.api.spec import Slo
from warmline.core.assessment import Assessment
from warmline.core.attainment import Attainment
from warmline.core.demand import Demand
from warmline.core.pods.fleet import Fleet
from warmline.core.timing import Timing
from warmline.core.tokens.attainment import ObjectiveLog, record_objectives
from warmline.core.tokens.estimate import TokenCapacity
from warmline.core.tokens.learner import TokenLearner, learn_capacity
from warmline.core.tokens.pressure import find_pressure, find_swamped_pod, longest_wait_s
from warmline.core.tokens.report import ObjectiveReport, SpeedReport, TokenReport


@dataclass(frozen=True, slots=True)
class TokenState:
    learner: TokenLearner = field(default_factory=TokenLearner)
    objectives: tuple[ObjectiveLog, ...] = ()


def assess_tokens(
    state: TokenState, slo: Slo, fleet: Fleet, typical: Fleet, demand: Demand | None, timing: Timing, now_s: float
) -> tuple[Assessment, TokenReport, TokenState]:
    """`typical` is the fleet without its outliers."""
    learner, pressure, wait_s = state.learner, None, longest_wait_s(slo)
    if demand is not None and fleet.samples:
        learner = learn_capacity(learner, slo, typical, demand, now_s)
        known_items_per_s = learner.capacity.likely_items_per_s if learner.capacity else 0.0
        pressure = find_pressure(typical, demand, wait_s, known_items_per_s, timing)
    logs = record_objectives(state.objectives, [each.load for each in fleet.samples if each.is_new], slo, now_s)
    capacity = learner.capacity
    reports = tuple(_report_objective(log, capacity) for log in logs)
    worst = max((log for log in logs if log.miss_share is not None), key=_misses, default=None)
    # An objective that is out of reach has no budget to steer by.
    steered = [log for log, report in zip(logs, reports, strict=True) if report.is_attainable]
    assessment = Assessment(
        capacity=capacity,
        curve=capacity.curve if capacity and steered else None,
        pressure=pressure,
        swamped_pod=find_swamped_pod(typical, wait_s),
        attainment=Attainment(1 - _misses(worst), worst.is_estimate) if worst else None,
        miss_share_now=max((log.miss_share_now for log in steered), default=0.0),
        miss_share_in_window=max(map(_misses, steered), default=0.0),
    )
    return assessment, _report(learner, reports, fleet), TokenState(learner, logs)


def _misses(log: ObjectiveLog) -> float:
    return log.miss_share or 0.0


def _report_objective(log: ObjectiveLog, capacity: TokenCapacity | None) -> ObjectiveReport:
    misses, known = log.miss_share, log.miss_share_range
    held = capacity.objectives.get(log.name) if capacity else None
    return ObjectiveReport(
        name=log.name,
        target_s=log.target_s,
        share=None if misses is None else 1 - misses,
        least_share=max(0.0, 1 - known[1]) if known else None,
        most_share=max(0.0, 1 - known[0]) if known else None,
        is_estimate=log.is_estimate,
        replica_items_per_s=held.items_per_s if held else None,
        is_attainable=held is None or held.is_attainable,
        is_measured=log.is_measured,
    )


def _report(learner: TokenLearner, objectives: tuple[ObjectiveReport, ...], fleet: Fleet) -> TokenReport:
    capacity, shape = learner.capacity, learner.shape
    seen = [(sample.load.tokens, sample.load.duration_s) for sample in fleet.samples if sample.load.tokens]
    shares = [tokens.kv_cache_share for tokens, _ in seen if tokens.kv_cache_share is not None]
    counted = shape if shape is not None and shape.tokens > 1 else None
    speed = None
    if capacity is not None:
        speed = SpeedReport(
            prefill_tokens_per_s=1 / capacity.speed.prompt_token_s if counted else None,
            decode_tokens_per_s=1 / capacity.speed.output_token_s if counted else None,
            least_token_gap_s=capacity.speed.step_s if counted else None,
            is_from_previous_template=learner.previous is not None,
        )
    return TokenReport(
        objectives=objectives,
        binding=capacity.binding if capacity else None,
        speed=speed,
        replica_items_per_s=capacity.likely_items_per_s if capacity else None,
        prompt_tokens_per_request=counted.prompt_tokens if counted else None,
        output_tokens_per_request=counted.output_tokens if counted else None,
        kv_cache_share=fmean(shares) if shares else None,
        preemptions_per_s=sum(tokens.preemptions / duration_s for tokens, duration_s in seen),
    )
