"""What a decision tells of a language model's capacity and objectives."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from warmline.core.attainment import ObjectiveLog
from warmline.core.capacity.learner import Learner
from warmline.core.latency import Limit, ObjectiveName
from warmline.core.models.tokens import TokenModel
from warmline.core.pods.fleet import Fleet


@dataclass(frozen=True, slots=True)
class ObjectiveReport:
    name: ObjectiveName
    target_s: float
    # The share of requests within the target, over the SLO's window. None until one has been timed.
    share: float | None
    # The range of that share. The two are equal if the target is a bound of the server's histogram.
    least_share: float | None
    most_share: float | None
    is_estimate: bool
    # The tokens a second up to which one replica holds this objective.
    replica_items_per_s: float | None
    is_attainable: bool
    # False if the server gives nothing to time it by.
    is_measured: bool = True


@dataclass(frozen=True, slots=True)
class SpeedReport:
    # What one replica could do if it did nothing else. None if the server does not count tokens.
    prefill_tokens_per_s: float | None
    decode_tokens_per_s: float | None
    # The gap between tokens on an otherwise idle replica.
    least_token_gap_s: float | None


@dataclass(frozen=True, slots=True)
class TokenReport:
    objectives: tuple[ObjectiveReport, ...]
    # These are None until the capacity is known.
    binding: Limit | None
    speed: SpeedReport | None
    prompt_tokens_per_request: float | None
    output_tokens_per_request: float | None
    # The mean over the pods, 0 to 1.
    kv_cache_share: float | None
    preemptions_per_s: float

    @property
    def least_answer_s(self) -> float:
        """How long the usual answer takes on an idle replica. 0 until that is known."""
        gap_s = self.speed.least_token_gap_s if self.speed else None
        return (gap_s or 0.0) * (self.output_tokens_per_request or 0.0)


def report_tokens(learner: Learner, logs: Sequence[ObjectiveLog], fleet: Fleet) -> TokenReport:
    capacity, shape = learner.capacity, learner.shape
    seen = [(sample.load.tokens, sample.load.duration_s) for sample in fleet.samples if sample.load.tokens]
    shares = [tokens.kv_cache_share for tokens, _ in seen if tokens.kv_cache_share is not None]
    counted = shape if shape is not None and shape.tokens > 1 else None
    speed = None
    if capacity is not None and isinstance(capacity.model, TokenModel):
        fitted, slowness = capacity.model.speed, capacity.slowness
        speed = SpeedReport(
            prefill_tokens_per_s=1 / (fitted.prompt_token_s * slowness) if counted else None,
            decode_tokens_per_s=1 / (fitted.output_token_s * slowness) if counted else None,
            least_token_gap_s=fitted.step_s * slowness if counted else None,
        )
    return TokenReport(
        objectives=tuple(_report_objective(log, learner) for log in logs),
        binding=capacity.binding if capacity else None,
        speed=speed,
        prompt_tokens_per_request=counted.prompt_tokens if counted else None,
        output_tokens_per_request=counted.output_tokens if counted else None,
        kv_cache_share=fmean(shares) if shares else None,
        preemptions_per_s=sum(tokens.preemptions / duration_s for tokens, duration_s in seen),
    )


def _report_objective(log: ObjectiveLog, learner: Learner) -> ObjectiveReport:
    held, met = learner.capacity.objectives.get(log.name) if learner.capacity else None, log.attainment
    return ObjectiveReport(
        name=log.name,
        target_s=log.target_s,
        share=met.share if met else None,
        least_share=met.least_share if met else None,
        most_share=met.most_share if met else None,
        is_estimate=met is None or met.is_estimate,
        replica_items_per_s=held.items_per_s if held else None,
        is_attainable=held is None or held.is_attainable,
        is_measured=log.is_measured,
    )
