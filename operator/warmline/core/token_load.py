"""What a pod that generates tokens did between two scrapes, beyond what `PodLoad` says of any pod."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

_LARGEST = 1e12


class Histogram(NamedTuple):
    """The times that were recorded between two scrapes."""

    requests: float
    total_s: float
    # Rising and finite, and how many times were at most each. Empty if the server gives only the mean.
    bounds_s: tuple[float, ...] = ()
    within: tuple[float, ...] = ()

    def scaled(self, weight: float) -> "Histogram":
        within = tuple([weight * count for count in self.within])
        return Histogram(weight * self.requests, weight * self.total_s, self.bounds_s, within)

    def plus(self, other: "Histogram") -> "Histogram":
        """The sum of two histograms, on the bucket bounds that both have."""
        theirs = dict(zip(other.bounds_s, other.within, strict=True))
        both = {
            at_s: own + theirs[at_s] for at_s, own in zip(self.bounds_s, self.within, strict=True) if at_s in theirs
        }
        return Histogram(self.requests + other.requests, self.total_s + other.total_s, (*both,), (*both.values(),))

    def without_fastest(self, requests: float) -> "Histogram":
        """Removes this many of the fastest requests, and keeps the mean."""
        if requests <= 0:
            return self
        left, within = max(0.0, self.requests - requests), [max(0.0, count - requests) for count in self.within]
        return Histogram(left, self.total_s * left / (self.requests or 1.0), self.bounds_s, tuple(within))

    @property
    def is_plausible(self) -> bool:
        return (
            0 <= self.total_s < _LARGEST
            and len(self.bounds_s) == len(self.within)
            and all(low < high for low, high in pairwise((0.0, *self.bounds_s, _LARGEST)))
            and all(low <= high for low, high in pairwise((0.0, *self.within, self.requests, _LARGEST)))
        )


@dataclass(frozen=True, slots=True)
class TokenLoad:
    """None is what the server does not say."""

    # Without the tokens that came from the prefix cache.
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
    # Of prompts that another pod computed. They are no work here, but fill the KV cache.
    transferred_tokens: float = 0.0
    # Its requests end at their first token, and another pod decodes them.
    is_prefill_only: bool = False

    @property
    def is_plausible(self) -> bool:
        values = (self.prompt_tokens, self.output_tokens, self.mean_token_gap_s, self.mean_prefill_s, self.running)
        histograms = (self.first_token, self.per_output_token)
        return (
            all(
                value is None or 0 <= value < _LARGEST for value in (*values, self.preemptions, self.transferred_tokens)
            )
            and 0 <= (self.kv_cache_share or 0.0) <= 1
            and self.engines >= 1
            and all(histogram is None or histogram.is_plausible for histogram in histograms)
        )
