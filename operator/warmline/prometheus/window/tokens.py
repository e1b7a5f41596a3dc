"""What a language model's record has beyond any fleet's: its tokens, and its requests' lengths."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from warmline.prometheus.client import Prometheus
from warmline.prometheus.window.read import Window
from warmline.prometheus.window.steps import Floats
from warmline.servers.reading.server import Timed

_LENGTH_READINGS, _LONGEST_READING_S = 168, 600


@dataclass(frozen=True, slots=True, eq=False)
class TokenRecord:
    """Each array has a value for each step of the record."""

    # Without those that a cache made free.
    prompt_tokens_per_s: Floats
    output_tokens_per_s: Floats
    mean_first_token_s: Floats
    # The most requests that ran at once on a pod, and on a pod where others waited.
    most_running: Floats
    most_running_with_queue: Floats
    # Of prompts and of answers: how many were at most each length. Empty if Prometheus does not have them.
    lengths: tuple[Mapping[float, float], ...]


def token_record(found: Mapping[str, Floats], lengths: Sequence[Mapping[float, float]]) -> TokenRecord:
    """`found` has the answers by part, for the record's steps."""
    output_tokens = np.nan_to_num(found["output_tokens"])
    return TokenRecord(
        np.maximum(0, np.nan_to_num(found["tokens"]) - output_tokens),
        output_tokens,
        found["first_token_s"],
        np.nan_to_num(found["running"]),
        np.nan_to_num(found["running_with_queue"]),
        tuple(lengths) or ({}, {}),
    )


def length_range_s(window: Window, range_s: int) -> int:
    """Lengths come from short readings that are spread over the window."""
    return max(range_s, min((window.end_s - window.start_s) // _LENGTH_READINGS, _LONGEST_READING_S))


def read_lengths(prometheus: Prometheus, window: Window, histogram: Timed) -> dict[float, float]:
    step_s = max(histogram.rates.range_s, (window.end_s - window.start_s) // _LENGTH_READINGS)
    query = histogram.rates.total(f"{histogram.metric}_bucket", "le")
    first_s = window.end_s - (window.end_s - window.start_s) // step_s * step_s
    counts: Counter[float] = Counter()
    for labels, _, rates in prometheus.query_range(query, first_s, window.end_s, step_s):
        with suppress(ValueError):
            if (bound := float(labels.get("le", ""))) >= 1:
                counts.update({bound: float(rates[np.isfinite(rates)].sum())})
    return dict(sorted(counts.items())) if counts[math.inf] > 0 and len(counts) > 1 else {}
