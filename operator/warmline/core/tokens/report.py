"""What a decision tells of a language model's capacity and objectives."""

from dataclasses import dataclass
from typing import Literal

# As the policy's `slo` names them.
ObjectiveName = Literal["timeToFirstToken", "timePerOutputToken", "latency"]
# What a replica runs out of first.
Limit = ObjectiveName | Literal["kvCache", "throughput"]


@dataclass(frozen=True, slots=True)
class ObjectiveReport:
    name: ObjectiveName
    target_s: float
    # The share of requests within the target, over the SLO's window. None until one has been timed.
    share: float | None
    # What is sure of that share, given the histogram's buckets. Equal if the target is a bucket's bound.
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
    is_from_previous_template: bool


@dataclass(frozen=True, slots=True)
class TokenReport:
    objectives: tuple[ObjectiveReport, ...]
    # These are None until the capacity is known.
    binding: Limit | None
    speed: SpeedReport | None
    # Prompt and output tokens a second for one replica, at the present mix; requests if tokens are not counted.
    replica_items_per_s: float | None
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
