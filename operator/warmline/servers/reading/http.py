"""Turns the HTTP series of a gateway or a web framework into a load."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

from warmline.core.observation import PodLoad
from warmline.core.token_load import Histogram, TokenLoad
from warmline.servers.reading.gateways import Gateway
from warmline.servers.reading.interval import Interval, histogram_series
from warmline.servers.reading.server import Labels, Rates, RecordQueries, Scrape, Timed, Values

# A request that was "invalid" is neither demand nor a miss. An "error" is a miss that more replicas do not cure.
Outcome = Literal["served", "invalid", "error", "refused", "abandoned"]

# The first that fits. Besides HTTP's codes and classes, these are gRPC's codes, and the words of llm-d's router.
# Istio writes 0 for a client that left.
_STATUSES: tuple[tuple[Outcome, str], ...] = (
    ("abandoned", "499|408|504|0|grpc(1|4)|cancelled"),
    ("refused", "429|503|5xx|5|grpc(8|14)|rejected|evicted"),
    ("served", "|[123]..|[123]|grpc0|completed"),
    ("invalid", "4..|4|grpc(3|5|6|7|9|11|12|16)"),
)
_MOST_FIRST_REQUESTS = 50
# Probes, scrapes and a framework's own pages. "none" is a path that matched no route. A word with no slash may be the
# name of the scraped port, which the Prometheus Operator puts in the label `endpoint`.
PROBES = r"none|UNKNOWN|.*/(metrics|prometheus|health[a-z]*|ready[a-z]*|readiness|live|livez|liveness|ping|docs)/?"


def metrics_of(gateway: Gateway) -> tuple[str, ...]:
    timed = (gateway.latency_metric, gateway.first_token_metric, gateway.per_output_token_metric)
    series = (series for name in timed if name for series in histogram_series(name))
    return tuple(
        dict.fromkeys(filter(None, (gateway.metric, *series, gateway.in_flight_metric, gateway.waiting_metric)))
    )


def labels_of(gateway: Gateway) -> tuple[str, ...]:
    """Those that `key_of` reads."""
    statuses = (*gateway.status_labels, *filter(None, [gateway.grpc_status_label]))
    return "le", "protocol", *statuses, *gateway.route_labels


def key_of(gateway: Gateway, metric: str, labels: Labels) -> tuple[str, str] | None:
    """None leaves the series out. A histogram keeps only the requests that were served, if it tells them apart."""
    if any(_is_probe(labels[label]) for label in gateway.route_labels if label in labels):
        return None
    outcome = _outcome(_status(gateway, labels))
    if metric == gateway.metric:
        return metric, outcome
    return (metric, labels.get("le", "")) if outcome == "served" else None


def http_load(gateway: Gateway, before: Scrape, after: Scrape, model: str = "") -> PodLoad | None:
    """None where the counters were reset. A status has no series before its first request."""
    earlier, later = before.models.get(model, {}), after.models.get(model, {})
    seen = Interval(earlier, later, starts_at_zero=True)
    # A series that one scrape lacks would read as none of its requests, and then as all that it ever had.
    alone = (
        (earlier.get(key) or later.get(key, 0.0)) for key in earlier.keys() ^ later.keys() if key[0] == gateway.metric
    )
    if seen.was_reset([gateway.metric]) or (earlier and max(alone, default=0.0) > _MOST_FIRST_REQUESTS):
        return None
    served, errors, refused, abandoned = (
        seen.growth(gateway.metric, outcome) for outcome in ("served", "error", "refused", "abandoned")
    )
    latency = _of_served(seen, gateway, served)
    first_token, per_token = (
        seen.histogram(name, gateway.unit_s) if name else None
        for name in (gateway.first_token_metric, gateway.per_output_token_metric)
    )
    mean_s = latency.total_s / latency.requests if latency and latency.requests else 0.0
    held = [sum(parts.get(gateway.waiting_metric or "", {}).values()) for parts in (seen.before, seen.after)]
    in_flight = [sum(parts.get(gateway.in_flight_metric or "", {}).values()) for parts in (seen.before, seen.after)]
    return PodLoad(
        start_s=before.at_s,
        end_s=after.at_s,
        requests=served,
        items=served,
        failures=errors + refused + abandoned,
        errors=errors,
        abandoned=abandoned,
        mean_latency_s=mean_s,
        pending=held[1] if gateway.waiting_metric in seen.after else None,
        pending_growth=held[1] - held[0] + in_flight[1] - in_flight[0],
        in_flight=in_flight[1] if gateway.in_flight_metric in seen.after else None,
        end_to_end=latency,
        tokens=TokenLoad(first_token=first_token, per_output_token=per_token) if first_token or per_token else None,
        is_latency_only=True,
    )


def has_series(gateway: Gateway, values: Values) -> bool:
    return any(metric == gateway.metric for metric, _ in values)


def http_demand_query(gateway: Gateway, rates: Rates) -> str:
    """Requests a second. It has a value wherever the counter has a series."""
    wanted, idle = "|".join(each for outcome, each in _STATUSES if outcome != "invalid"), rates.total(gateway.metric)
    for label in gateway.status_labels:
        rates = rates.where(label, "=~", wanted)
    return f"{_without_probes(gateway, rates).total(gateway.metric)} or 0 * {idle}"


def http_record_queries(gateway: Gateway, rates: Rates) -> RecordQueries:
    served, errors, refused, abandoned = (
        _rate(gateway, rates, outcome) for outcome in ("served", "error", "refused", "abandoned")
    )
    timed = Timed(next(_with_outcome(gateway, rates, "served")), gateway.latency_metric or "", gateway.unit_s)
    of_tokens = {"timeToFirstToken": gateway.first_token_metric, "timePerOutputToken": gateway.per_output_token_metric}
    return RecordQueries(
        served=served,
        failed=f"{errors} + {refused} + {abandoned}",
        errors=errors,
        serving=rates.total(gateway.metric, rates.pod_label),
        resets=f"{rates.total(gateway.metric, rates.pod_label, function='resets')} > 0",
        latency_s=timed.mean_s,
        histograms={"latency": timed} | {name: timed._replace(metric=each) for name, each in of_tokens.items() if each},
    )


def _status(gateway: Gateway, labels: Labels) -> str:
    status = next((labels[label] for label in gateway.status_labels if labels.get(label)), "")
    if status == "200" and (grpc := labels.get(gateway.grpc_status_label or "")):
        return f"grpc{grpc}"
    if not labels.get("protocol", "").startswith("grpc") or not 0 < len(status) < 3:
        return status
    # Traefik does not read trailers, so it gives 2 for any call that began to answer.
    return "grpc0" if status == "2" else f"grpc{status}"


@lru_cache(maxsize=512)
def _outcome(status: str) -> Outcome:
    return next((outcome for outcome, pattern in _STATUSES if re.fullmatch(pattern, status)), "error")


@lru_cache(maxsize=512)
def _is_probe(route: str) -> bool:
    return re.fullmatch(PROBES, route) is not None


def _of_served(seen: Interval, gateway: Gateway, served: float) -> Histogram | None:
    count = f"{gateway.latency_metric}_count"
    histogram = seen.histogram(
        gateway.latency_metric or "", gateway.unit_s, served if count == gateway.metric else None
    )
    # Where the histogram has no status, the requests that failed are taken to have been the fastest.
    return histogram and histogram.without_fastest(max(0.0, histogram.requests - served))


def _without_probes(gateway: Gateway, rates: Rates) -> Rates:
    for label in gateway.route_labels:
        rates = rates.where(label, "!~", PROBES)
    return rates


def _with_outcome(gateway: Gateway, rates: Rates, outcome: Outcome) -> Iterator[Rates]:
    """Selections that together hold such requests. Of gRPC's codes it knows only Traefik's for success."""
    rates, patterns = _without_probes(gateway, rates), dict(_STATUSES)
    if outcome == "served":
        for label in gateway.status_labels:
            rates = rates.where(label, "=~", patterns["served"] + "|0" * (gateway.grpc_status_label is None))
        yield rates
        return
    known = list(patterns.values())
    earlier = "|".join(known[: list(patterns).index(outcome)] if outcome in patterns else known)
    for label in gateway.status_labels:
        own = rates.where(label, "=~", patterns.get(outcome, ".+")).where("protocol", "!~", "grpc.*")
        yield own.where(label, "!~", earlier) if earlier else own


def _rate(gateway: Gateway, rates: Rates, outcome: Outcome) -> str:
    totals = [each.total(gateway.metric) for each in _with_outcome(gateway, rates, outcome)]
    return f"({' or '.join([*totals, 'vector(0)'])})"
