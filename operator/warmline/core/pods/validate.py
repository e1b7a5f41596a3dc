"""Takes out of an observation the values that cannot be true, so that no later step has to."""

from dataclasses import replace

from warmline.core.observation import Observation, Pod, PodLoad, PodStart

# Thirty thousand years either way.
_FURTHEST_S = 1e12
_MOST_REPLICAS = 2**31 - 1
_LONG_AGO_S = -1e9


def validated(observation: Observation) -> Observation:
    replicas = observation.replicas
    if not 0 <= replicas <= _MOST_REPLICAS:
        # A target at zero is left alone, unless its policy may go there.
        observation = replace(observation, replicas=0)
    if all(map(_is_valid, observation.pods)):
        return observation
    return replace(observation, pods=tuple(pod if _is_valid(pod) else _repaired(pod) for pod in observation.pods))


def _is_valid(pod: Pod) -> bool:
    load = pod.load
    return _has_valid_timestamps(pod.start) and (
        load is None or (_are_valid(load.latency_quantiles) and _has_valid_counts(load))
    )


def _has_valid_counts(load: PodLoad) -> bool:
    is_timed = load.end_to_end is None or load.end_to_end.is_plausible
    is_counted = min(load.refused, load.abandoned) >= 0 and 0 <= (load.in_flight or 0.0) < _FURTHEST_S
    return is_timed and is_counted and (load.tokens is None or load.tokens.is_plausible)


def _has_valid_timestamps(start: PodStart) -> bool:
    # A NaN anywhere makes the sum fail its test.
    total_s = abs(start.created_s) + abs(start.scheduled_s or 0) + abs(start.running_s or 0) + abs(start.ready_s or 0)
    return total_s < _FURTHEST_S


def _are_valid(quantiles: tuple[tuple[float, float], ...]) -> bool:
    last, last_s = 0.0, 1e-9
    for quantile, latency_s in quantiles:
        if not (last + 1e-9 < quantile < 1 and last_s <= latency_s < _FURTHEST_S):
            return False
        last, last_s = quantile, latency_s
    return True


def _repaired(pod: Pod) -> Pod:
    start, load = pod.start, pod.load
    if not _has_valid_timestamps(start):
        # The pod keeps the stages that it has reached. It is marked as restarted, so that no cold start is measured
        # from it.
        scheduled_s, running_s, ready_s = (
            None if at_s is None else _LONG_AGO_S for at_s in (start.scheduled_s, start.running_s, start.ready_s)
        )
        start = PodStart(_LONG_AGO_S, scheduled_s, running_s, ready_s, restarted=True)
    if load is not None and not _are_valid(load.latency_quantiles):
        load = replace(load, latency_quantiles=())
    if load is not None and not _has_valid_counts(load):
        load = None
    return replace(pod, start=start, load=load)
