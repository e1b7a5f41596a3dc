"""What a pod that generates tokens did between two scrapes, beyond what `PodLoad` says of any pod."""

from dataclasses import dataclass
from typing import NamedTuple


class Histogram(NamedTuple):
    """The times that were recorded between two scrapes."""

    requests: float
    total_s: float
    # Rising and finite, and how many times were at most each. Empty if the server gives only the mean.
    bounds_s: tuple[float, ...] = ()
    within: tuple[float, ...] = ()


@dataclass(frozen=True, slots=True)
class TokenLoad:
    """None is what the server does not say."""

    # Without those that a cache made free.
    prompt_tokens: float | None = None
    output_tokens: float | None = None
    # The mean gap between two tokens of one request, over all tokens.
    mean_token_gap_s: float | None = None
    # The mean time from a request's admission to its first token.
    mean_prefill_s: float | None = None
    # At the later scrape: requests in the engine, and the share of the KV cache in use, 0 to 1.
    running: float | None = None
    kv_cache_share: float | None = None
    preemptions: float = 0.0
    # A pod may run several engines, each with its own batch.
    engines: int = 1
    first_token: Histogram | None = None
    per_output_token: Histogram | None = None
    end_to_end: Histogram | None = None
