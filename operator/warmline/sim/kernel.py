"""The compiled inner loop: arrivals, queues, batches and scrapes. `fleet.py` owns the arrays that it works on.

Pods do not affect each other between ticks, so each is brought up to date only when a request reaches it.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from warmline.sim.jit import Function, compiled
from warmline.sim.layout import (
    BATCHES,
    BUSY_S,
    COMPUTE_S,
    DROPS_EARLY,
    DROPS_LATE,
    DROPS_NEVER,
    FAILURES,
    FIRST_QUANTILE,
    LATENCY_BINS,
    LATENCY_S,
    LINEAR_BINS,
    OFFERED,
    PENDING,
    QUEUE_S,
    REQUESTS,
    SUMMARY_PARTS,
    SUMMARY_QUANTILES,
    SUMMARY_WINDOW_S,
    TIME_S,
    Arrays,
)

Array = Any
Record = Any


def _part(function: Function) -> Function:
    """A part of `advance`. LLVM inlines it, as Numba's own inlining is slow to compile."""
    return compiled(function, error_model="numpy", forceinline=True)


def _entry(function: Function) -> Function:
    return compiled(function, error_model="numpy")


@njit(cache=True)
def draw_arrivals(
    random: np.random.Generator, edges_s: Array, rates: Array, burst: int, start_s: float, end_s: float, out: Array
) -> int:
    """Poisson arrivals into `out`. Returns their count, or -1 if `out` is too short."""
    count = 0
    segment = np.searchsorted(edges_s, start_s, side="right") - 1
    while segment < len(rates) and edges_s[segment] < end_s:
        at_s, stop_s = max(start_s, edges_s[segment]), min(end_s, edges_s[segment + 1])
        if rates[segment] > 0:
            mean_gap_s = burst / rates[segment]
            at_s += mean_gap_s * random.standard_exponential()
            while at_s < stop_s:
                if count == len(out):
                    return -1
                out[count] = at_s
                count += 1
                at_s += mean_gap_s * random.standard_exponential()
        segment += 1
    return count


@_entry
def advance(
    arrivals_s: Array,
    routes: Array,
    burst: int,
    end_s: float,
    order: Array,
    routable: int,
    shared: Array,
    plain_arrays: tuple[Array, ...],
) -> None:
    """`order` lists the live pods: `routable` of them by the time they are Ready, then those draining.

    `routes` has a random share for each arrival that finds a Ready pod. Numba takes a plain tuple faster than `Arrays`.
    """
    fleet, arrays = shared[0], Arrays(*plain_arrays)
    pods, queues = arrays.pods, arrays.queues
    ready = routed = 0
    for at_s in arrivals_s:
        while ready < routable and pods[order[ready]].ready_s <= at_s:
            ready += 1
        fleet.arrived += burst
        if ready == 0:
            _lose(fleet, at_s, burst)
            continue
        slot = order[int(routes[routed] * ready)]
        routed += 1
        pod = pods[slot]
        if pod.next_event_s <= at_s:
            _catch_up(slot, at_s, fleet, arrays)
        pod.offered += burst
        for _ in range(burst):
            if pod.tail - pod.head >= fleet.max_queue_size:
                _log_refusal(fleet, arrays.ends_s)
                _lose(fleet, at_s, 1)
                continue
            queues[slot, pod.tail] = at_s
            pod.tail += 1
            fleet.admitted += 1
            fleet.admitted_times_s += at_s - fleet.step_start_s
            if pod.tail - pod.head <= fleet.least_preferred:
                _plan(pod, fleet, queues, slot)
    for slot in order:
        _catch_up(slot, end_s, fleet, arrays)
        pod = pods[slot]
        _complete(pod, fleet, arrays, slot, end_s)
        waiting = pod.tail - pod.head
        for index in range(waiting):
            queues[slot, index] = queues[slot, pod.head + index]
        pod.head, pod.tail = 0, waiting
        fleet.longest_queue = max(fleet.longest_queue, waiting)


@_part
def _lose(fleet: Record, at_s: float, count: int) -> None:
    fleet.refused += count
    if at_s >= fleet.scored_from_s:
        fleet.scored += count
        fleet.scored_misses += count
    fleet.misses += count


@_part
def _plan(pod: Record, fleet: Record, queues: Array, slot: int) -> None:
    """A batch leaves when an instance is free, and a preferred size is reached or the oldest has waited enough."""
    waiting = pod.tail - pod.head
    pod.dispatch_s = math.inf
    if waiting > 0:
        due_s = queues[slot, pod.head] + fleet.max_queue_delay_s
        if waiting >= fleet.least_preferred:
            due_s = min(due_s, queues[slot, pod.head + fleet.least_preferred - 1])
        pod.dispatch_s = max(pod.free_s, due_s)
    pod.next_event_s = min(pod.dispatch_s, pod.scrape_s)


@_part
def _complete(pod: Record, fleet: Record, arrays: Arrays, slot: int, now_s: float) -> None:
    """A server counts a batch when it ends."""
    for instance in range(arrays.running.shape[1]):
        batch = arrays.running[slot, instance]
        if batch.size > 0 and batch.end_s <= now_s:
            if arrays.summaries.shape[2] > 0:
                _add_to_summary(pod, arrays, slot, instance)
            pod.requests += batch.size
            pod.batches += 1
            pod.queue_s += batch.queue_s
            pod.compute_s += batch.size * batch.took_s
            pod.busy_s += batch.took_s
            fleet.completed += batch.size
            fleet.left += batch.size
            fleet.left_times_s += batch.size * (batch.end_s - fleet.step_start_s)
            fleet.batches += 1
            fleet.total_latency_s += batch.queue_s + batch.size * batch.took_s
            pod.in_flight -= batch.size
            batch.size = 0


@_part
def _catch_up(slot: int, now_s: float, fleet: Record, arrays: Arrays) -> None:
    pod = arrays.pods[slot]
    while pod.next_event_s <= now_s:
        _complete(pod, fleet, arrays, slot, pod.next_event_s)
        if pod.scrape_s <= pod.dispatch_s:
            _scrape(pod, fleet, arrays, slot)
        else:
            _dispatch(pod, fleet, arrays, slot)
        _plan(pod, fleet, arrays.queues, slot)


@_part
def _scrape(pod: Record, fleet: Record, arrays: Arrays, slot: int) -> None:
    scrapes = arrays.scrapes
    row = pod.scrape_count % scrapes.shape[1]
    scrapes[slot, row, TIME_S] = pod.scrape_s
    scrapes[slot, row, REQUESTS] = pod.requests
    scrapes[slot, row, FAILURES] = pod.failures
    scrapes[slot, row, BATCHES] = pod.batches
    scrapes[slot, row, LATENCY_S] = pod.queue_s + pod.compute_s
    scrapes[slot, row, QUEUE_S] = pod.queue_s
    scrapes[slot, row, COMPUTE_S] = pod.compute_s
    scrapes[slot, row, PENDING] = pod.tail - pod.head
    scrapes[slot, row, BUSY_S] = pod.busy_s
    scrapes[slot, row, OFFERED] = pod.offered
    if arrays.summaries.shape[2] > 0:
        _scrape_summary(pod, arrays, slot, row)
    pod.scrape_count += 1
    pod.scrape_s += fleet.scrape_interval_s


@_part
def _dispatch(pod: Record, fleet: Record, arrays: Arrays, slot: int) -> None:
    running, queues, sizes, ends_s = arrays.running, arrays.queues, arrays.sizes, arrays.ends_s
    now_s = pod.dispatch_s
    stretch = 1.0
    for instance in range(running.shape[1]):
        stretch += fleet.concurrent_slowdown * (running[slot, instance].size > 0)
    while pod.head < pod.tail and _is_given_up(pod, fleet, sizes, now_s - queues[slot, pod.head], stretch):
        _time_out(pod, fleet, queues[slot, pod.head], now_s)
        _log_ends(fleet, ends_s, 1, math.inf)
    if pod.head == pod.tail:
        return
    size = min(pod.tail - pod.head, len(sizes) - 1)
    # Past the delay everything goes. Before it, or with no delay at all, the largest preferred size that fits does.
    if not (fleet.max_queue_delay_s > 0 and now_s >= queues[slot, pod.head] + fleet.max_queue_delay_s):
        size = sizes[size].preferred
    left_s = fleet.slo_s - (now_s - queues[slot, pod.head])
    while fleet.drops == DROPS_LATE and size > 1 and sizes[size].took_s * stretch > left_s:
        size -= 1
    took_s = sizes[size].took_s * stretch * _next_stretch(fleet, arrays.stretches)
    _log_ends(fleet, ends_s, size, now_s + took_s)

    free = 0
    while running[slot, free].size > 0:
        free += 1
    queue_s, misses, scored, scored_misses = 0.0, 0, 0, 0
    for index in range(pod.head, pod.head + size):
        arrived_s = queues[slot, index]
        queue_s += now_s - arrived_s
        latency_s = now_s - arrived_s + took_s
        is_miss, is_scored = latency_s > fleet.slo_s, arrived_s >= fleet.scored_from_s
        misses += is_miss
        scored += is_scored
        scored_misses += is_miss & is_scored
        latency_bin = _latency_bin(latency_s * fleet.bins_per_s)
        arrays.latencies[latency_bin] += 1
        if arrays.summaries.shape[2] > 0:
            arrays.running_bins[slot, free, index - pod.head] = latency_bin
    fleet.misses += misses
    fleet.scored += scored
    fleet.scored_misses += scored_misses
    pod.head += size
    pod.in_flight += size

    batch = running[slot, free]
    batch.size, batch.end_s, batch.took_s, batch.queue_s = size, now_s + took_s, took_s, queue_s
    pod.free_s = math.inf
    for instance in range(running.shape[1]):
        pod.free_s = min(pod.free_s, max(now_s, running[slot, instance].end_s))
    pod.last_end_s = max(pod.last_end_s, now_s + took_s)


@_part
def _is_given_up(pod: Record, fleet: Record, sizes: Array, waited_s: float, stretch: float) -> bool:
    """Whether the oldest request has timed out, or is dropped as one that would miss the SLO."""
    if waited_s >= fleet.timeout_s:
        return True
    if fleet.drops == DROPS_NEVER:
        return False
    size = min(pod.tail - pod.head, len(sizes) - 1) if fleet.drops == DROPS_EARLY else 1
    return bool(waited_s + sizes[size].took_s * stretch > fleet.slo_s)


@_part
def _next_stretch(fleet: Record, stretches: Array) -> Any:
    if len(stretches) == 0:
        return 1.0
    fleet.stretches_used += 1
    return stretches[fleet.stretches_used - 1]


@_part
def _log_refusal(fleet: Record, ends_s: Array) -> None:
    if len(ends_s) > 0:
        ends_s[fleet.admitted + fleet.refused] = math.inf


@_part
def _log_ends(fleet: Record, ends_s: Array, count: int, end_s: float) -> None:
    """Requests leave a queue in the order that they came. Those that were refused are already marked."""
    while count > 0 and fleet.ends_logged < len(ends_s):
        if ends_s[fleet.ends_logged] != math.inf:
            ends_s[fleet.ends_logged] = end_s
            count -= 1
        fleet.ends_logged += 1


@_part
def _time_out(pod: Record, fleet: Record, arrived_s: float, now_s: float) -> None:
    pod.head += 1
    pod.failures += 1
    fleet.timed_out += 1
    fleet.misses += 1
    fleet.left += 1
    fleet.left_times_s += now_s - fleet.step_start_s
    fleet.total_latency_s += now_s - arrived_s
    if arrived_s >= fleet.scored_from_s:
        fleet.scored += 1
        fleet.scored_misses += 1


@_part
def _latency_bin(linear: float) -> int:
    if linear < LINEAR_BINS:
        return int(linear)
    return min(LATENCY_BINS - 1, LINEAR_BINS + int(16 * math.log2(linear / LINEAR_BINS)))


@_part
def _summary_period(pod: Record, summaries: Array, slot: int, now_s: float) -> int:
    """A summary covers the last minute in five parts, and drops the oldest as a new one starts."""
    period = int(now_s * SUMMARY_PARTS / SUMMARY_WINDOW_S)
    for stale in range(max(pod.summary_period + 1, period - SUMMARY_PARTS + 1), period + 1):
        for latency_bin in range(LATENCY_BINS):
            summaries[slot, stale % SUMMARY_PARTS, latency_bin] = 0
    pod.summary_period = max(pod.summary_period, period)
    return period


@_part
def _add_to_summary(pod: Record, arrays: Arrays, slot: int, instance: int) -> None:
    batch = arrays.running[slot, instance]
    period = _summary_period(pod, arrays.summaries, slot, batch.end_s)
    # Another instance's batch may have ended over a minute later, and have been counted first.
    if period > pod.summary_period - SUMMARY_PARTS:
        for index in range(batch.size):
            arrays.summaries[slot, period % SUMMARY_PARTS, arrays.running_bins[slot, instance, index]] += 1


@_part
def _scrape_summary(pod: Record, arrays: Arrays, slot: int, row: int) -> None:
    summaries, total = arrays.summaries, 0
    _summary_period(pod, summaries, slot, pod.scrape_s)
    for part in range(SUMMARY_PARTS):
        for latency_bin in range(LATENCY_BINS):
            total += summaries[slot, part, latency_bin]
    reached, within = -1, 0
    for index, quantile in enumerate(SUMMARY_QUANTILES):
        while within < quantile * total:
            reached += 1
            for part in range(SUMMARY_PARTS):
                within += summaries[slot, part, reached]
        arrays.scrapes[slot, row, FIRST_QUANTILE + index] = reached
