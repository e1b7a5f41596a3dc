"""The size of a typical request. The same rate of requests is more work when they are longer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from warmline.core.observation import PodLoad

_REQUESTS_TO_SMOOTH = 1000
_MOST_SAMPLES_TO_SMOOTH = 40
_TRANSFERS_TO_SMOOTH = 300
# Prompts this many standard deviations from the usual are a real change, and are taken at once.
_JUMP_DEVIATIONS = 4.5
_SPREAD_MEMORY_SAMPLES = 200
_WIDEST_SPREAD = 10.0


@dataclass(frozen=True, slots=True)
class Shape:
    """Where the server counts no tokens, a request is one item of output."""

    prompt_tokens: float
    output_tokens: float
    # The mean square of a prompt's length over the square of its mean: 1 if all are alike.
    spread: float = 2.0
    # How many requests and samples the figures above are based on.
    requests: float = 0.0
    spread_samples: float = 4.0
    # Prompt tokens that another pod computed, in prefill/decode disaggregation.
    transferred_tokens: float = 0.0

    @property
    def tokens(self) -> float:
        return self.prompt_tokens + self.output_tokens

    @property
    def context_tokens(self) -> float:
        """What a request holds in the KV cache, halfway through its answer."""
        return self.prompt_tokens + self.transferred_tokens + self.output_tokens / 2

    def distance(self, other: "Shape") -> float:
        """How much two request sizes differ, as the logarithm of their ratio."""
        prompts = abs(math.log((1 + self.prompt_tokens) / (1 + other.prompt_tokens)))
        return max(prompts, abs(math.log((1 + self.output_tokens) / (1 + other.output_tokens))))


def counts_tokens(load: PodLoad) -> bool:
    return load.tokens is not None and None not in (load.tokens.prompt_tokens, load.tokens.output_tokens)


def tokens_of(load: PodLoad) -> tuple[float, float]:
    """The sample's prompt tokens and output tokens."""
    tokens = load.tokens
    if tokens is None or tokens.prompt_tokens is None or tokens.output_tokens is None:
        return 0.0, load.items
    # A request with no output tokens, such as an embedding, counts as one.
    return tokens.prompt_tokens, tokens.output_tokens or load.requests


def measure_shape(last: Shape | None, loads: Sequence[PodLoad]) -> Shape | None:
    if last is not None:
        # Clients with long prompts time out first, so a sample with cancelled requests is used only if it shows longer
        # prompts.
        loads = [each for each in loads if not each.has_lost_work or tokens_of(each)[0] > each.requests * last.tokens]
    shape = _measure_computed(last, loads)
    requests = sum(load.requests for load in loads)
    transferred = sum(load.tokens.transferred_tokens for load in loads if load.tokens)
    known = last.transferred_tokens if last else 0.0
    if shape is None or not (transferred or known):
        return shape
    kept = _TRANSFERS_TO_SMOOTH if known else 0.0
    return replace(shape, transferred_tokens=(kept * known + transferred) / max(1.0, kept + requests))


def _measure_computed(last: Shape | None, loads: Sequence[PodLoad]) -> Shape | None:
    requests = sum(load.requests for load in loads)
    prompt, output = (sum(tokens) for tokens in zip((0.0, 0.0), *map(tokens_of, loads), strict=True))
    if last is None:
        return Shape(prompt / requests, max(1.0, output / requests), requests=requests) if requests >= 1 else None
    if prompt + output < 1:
        return last
    # A ratio of sums, since a long answer's tokens come in samples that start few requests, or none.
    kept = max(1.0, min(last.requests, _REQUESTS_TO_SMOOTH) * (1 - 1 / _MOST_SAMPLES_TO_SMOOTH))
    output = max(1.0, (kept * last.output_tokens + output) / (kept + requests))
    if requests >= 1:
        noise = math.sqrt(max(0.1, last.spread - 1) * (1 / requests + 1 / kept))
        if abs(math.log((1 + prompt / requests) / (1 + last.prompt_tokens))) > _JUMP_DEVIATIONS * noise:
            return Shape(prompt / requests, output, last.spread, requests, last.spread_samples)
    spread, spread_samples = _spread(last, loads)
    return Shape(
        (kept * last.prompt_tokens + prompt) / (kept + requests), output, spread, kept + requests, spread_samples
    )


def offered_tokens_per_s(load: PodLoad, shape: Shape) -> float:
    """What was served, and a usual request's tokens for each that failed or was added to the queue."""
    offered = load.items + (load.failures - load.errors + load.pending_growth) * shape.tokens
    # When the queue shrinks, its requests are still being answered, so the load is at least the output tokens.
    least = load.tokens.output_tokens if load.tokens else None
    return max(offered, least or 0.0) / load.duration_s


def _spread(last: Shape, loads: Sequence[PodLoad]) -> tuple[float, float]:
    """Updates `Shape.spread`. The variance of the sum of n prompt lengths is n times that of one."""
    if last.prompt_tokens < 1:
        return 1.0, last.spread_samples
    seen = [
        min(3 * _WIDEST_SPREAD, (tokens_of(load)[0] / last.prompt_tokens - load.requests) ** 2 / load.requests)
        for load in loads
        if load.requests >= 1
    ]
    samples = last.spread_samples + len(seen)
    variance = ((last.spread - 1) * last.spread_samples + sum(seen)) / samples
    return min(_WIDEST_SPREAD, 1 + variance), min(samples, _SPREAD_MEMORY_SAMPLES)
