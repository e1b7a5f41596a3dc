"""The shares of a fleet's requests that took longer than a target, step by step, from histograms or summaries."""

import math
from bisect import bisect_left
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from warmline.core.capacity.priors import FEWEST_SUMMARISED
from warmline.core.latency import Times, bracket
from warmline.core.quantiles import miss_shares_at
from warmline.prometheus.promql import any_of
from warmline.prometheus.window.steps import Floats, Steps
from warmline.servers.reading.server import Timed

# Triton's summaries cover the last 48 to 60 s.
SUMMARY_S = 54
# A time that is read between two quantiles may be off by this ratio, either way.
_QUANTILE_ERROR = 1.05
# Bounds the work. With more pods and steps than this, summaries are read less often.
_MOST_SUMMARIES = 200_000
_LOOKS_FOR_BOUNDS = 60


class Late(NamedTuple):
    """Each array has a row for the least, the likely and the most share of the served requests, by step."""

    # NaN where nothing was recorded.
    shares: Floats
    # The extra share that may have been late unnoticed: requests beyond a summary's highest quantile.
    unseen: Floats
    source: str


def read_histogram(steps: Steps, histogram: Timed, target_s: float, requests: Floats) -> Late | None:
    """None if it has no buckets. `requests` are those of each step."""
    rates, metric, _ = histogram
    if not (spellings := _bounds_around(steps, histogram, target_s)):
        return None
    count = rates.total(f"{metric}_count")
    within = (rates.where("le", "=~", any_of(each)).total(f"{metric}_bucket") for each in spellings.values())
    rows = steps.read_rows({str(place): f"1 - {each} / ({count} > 0)" for place, each in enumerate(within)})
    above = np.clip([rows[str(place)] for place in range(len(spellings))], 0, 1)
    bounds_s, requests = tuple(spellings), requests * ~np.isnan(above).any(axis=0)
    is_past_last, is_before_first = target_s > bounds_s[-1] * (1 + 1e-9), target_s < bounds_s[0] * (1 - 1e-9)
    least, most = above[-1] * (not is_past_last), np.maximum(above[0], is_before_first)
    # One step has too few requests to interpolate inside a bucket, so the whole window's totals are used.
    pooled = Times(float(requests.sum()), bounds_s, tuple(np.nansum(above * requests, axis=1).tolist()), False)
    shares = np.array([least, least + bracket(pooled, target_s).late_share * (most - least), most])
    return Late(shares, np.zeros_like(shares), "histogram")


def _bounds_around(steps: Steps, histogram: Timed, target_s: float) -> dict[float, list[str]]:
    """The target itself if it is a bound, with its labels: Prometheus 3 writes le="1" as "1.0"."""
    stride = math.ceil(steps.length / _LOOKS_FOR_BOUNDS)
    coarse = steps._replace(step_s=stride * steps.step_s, length=steps.length // stride)
    labels: defaultdict[float, list[str]] = defaultdict(list)
    looks: defaultdict[float, int] = defaultdict(int)
    for answer in coarse.read({"bounds": histogram.rates.total(f"{histogram.metric}_bucket", "le", function="")}):
        for each in answer:
            with suppress(ValueError):
                if 0 < (bound_s := float(each.labels.get("le", "")) * histogram.unit_s) < math.inf:
                    labels[bound_s].append(each.labels["le"])
                    looks[bound_s] += len(each.steps)
    # Two releases may have different buckets. Those that were there for most of the time are taken.
    bounds_s = sorted(bound_s for bound_s in looks if 2 * looks[bound_s] > max(looks.values()))
    upper = bisect_left(bounds_s, target_s * (1 - 1e-9))
    is_on_bound = upper < len(bounds_s) and math.isclose(bounds_s[upper], target_s)
    return {bound_s: labels[bound_s] for bound_s in bounds_s[upper if is_on_bound else max(0, upper - 1) : upper + 1]}


def read_summaries(
    steps: Steps, quantiles_query: str, rates_query: str, pod_label: str, pods: float, target_s: float
) -> Late | None:
    """Pod by pod, since a mean of quantiles would hide one pod's queue. `pods` is their mean count."""
    stride = max(1, min(SUMMARY_S // steps.step_s, steps.length // 100), int(pods * steps.length / _MOST_SUMMARIES))
    # Each summary is read so that its middle is that of the steps which it stands for.
    start_s = steps.start_s + (SUMMARY_S - stride * steps.step_s) // 2
    coarse = Steps(steps.prometheus, start_s, stride * steps.step_s, math.ceil(steps.length / stride))
    totals, requests = np.zeros((coarse.length, 2, 3)), np.zeros(coarse.length)
    rates_query = f"({rates_query} and on({pod_label}) {quantiles_query})"
    for answer in coarse.read({"quantiles": quantiles_query, "rates": rates_query}):
        counts: dict[tuple[str, int], float] = {}
        summaries: defaultdict[tuple[str, int], dict[float, float]] = defaultdict(dict)
        for each in answer:
            places = [(each.labels.get(pod_label, ""), step) for step in each.steps.tolist()]
            if each.part == "rates":
                counts.update(zip(places, (each.values * SUMMARY_S).tolist(), strict=True))
            elif 0 < (quantile := float(each.labels.get("quantile", 0))) < 1:
                for place, time_s in zip(places, each.values.tolist(), strict=True):
                    summaries[place][quantile] = time_s
        for place, summary in summaries.items():
            if (count := counts.get(place, 0.0)) >= 1:
                totals[place[1]] += count * np.array(late_in_summary(summary, count, target_s))
                requests[place[1]] += count
    if not requests.any():
        return None
    with np.errstate(invalid="ignore"):
        shares, unseen = np.moveaxis(totals, 0, -1).repeat(stride, axis=2) / requests.repeat(stride)
    return Late(shares[:, : steps.length], unseen[:, : steps.length], "summaries")


def late_in_summary(summary: dict[float, float], requests: float, target_s: float) -> tuple[list[float], list[float]]:
    """One pod's `Late.shares` and `Late.unseen`. A quantile is the request at its rank, rounded down."""
    count, times_s = round(requests), sorted(summary.values())
    levels = [math.floor(quantile * count) / count for quantile in sorted(summary)]
    targets_s = [target_s * _QUANTILE_ERROR, target_s, target_s / _QUANTILE_ERROR]
    shares = [0.0] * 3
    if targets_s[-1] < times_s[-1]:
        read = miss_shares_at(tuple(zip(levels, times_s, strict=True)), targets_s[::-1], math.inf)[::-1]
        shares = [share * (each_s < times_s[-1]) for share, each_s in zip(read, targets_s, strict=True)]
    if requests < FEWEST_SUMMARISED:
        return shares, [1 - share for share in shares]
    return shares, [(1 - levels[-1]) * (each_s >= times_s[-1]) for each_s in targets_s]
