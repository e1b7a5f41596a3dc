"""The compiled inner loop: arrivals, queues, batches and scrapes. `fleet.py` owns the arrays that it works on.

Pods do not affect each other between ticks, so each is brought up to date only when a request reaches it.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from warmline.sim.layout import (
    BATCHES,
    BUSY_S,
    COMPUTE_S,
    FAILURES,
    LATENCY_BINS,
    LATENCY_S,
    LINEAR_BINS,
    OFFERED,
    PENDING,
    QUEUE_S,
    REQUESTS,
    SUMMARY_PARTS,
    SUMMARY_WINDOW_S,
    TIME_S,
)

Array = Any
Record = Any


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


@njit(cache=True)
def advance(
    random: np.random.Generator,
    arrivals_s: Array,
    burst: int,
    end_s: float,
    order: Array,
    routable: int,
    shared: Array,
    pods: Array,
    running: Array,
    queues: Array,
    scrapes: Array,
    latencies: Array,
    summaries: Array,
    batch_for: Array,
) -> None:
    """`order` lists the live pods: `routable` of them by the time they are Ready, then those draining."""
    fleet = shared[0]
    ready = 0
    for at_s in arrivals_s:
        while ready < routable and pods[order[ready]].ready_s <= at_s:
            ready += 1
        fleet.arrived += burst
        if ready == 0:
            _lose(fleet, at_s, burst)
            continue
        slot = order[int(random.random() * ready)]
        pod = pods[slot]
        if pod.next_event_s <= at_s:
            _catch_up(slot, at_s, fleet, pods, running, queues, scrapes, latencies, summaries, batch_for)
        pod.offered += burst
        for _ in range(burst):
            if pod.tail - pod.head >= fleet.max_queue_size:
                _lose(fleet, at_s, 1)
                continue
            queues[slot, pod.tail] = at_s
            pod.tail += 1
            fleet.admitted += 1
            fleet.admitted_times_s += at_s - fleet.step_start_s
            if pod.tail - pod.head <= fleet.least_preferred:
                _plan(pod, fleet, queues, slot)
    for slot in order:
        _catch_up(slot, end_s, fleet, pods, running, queues, scrapes, latencies, summaries, batch_for)
        pod = pods[slot]
        _complete(pod, fleet, running, slot, end_s)
        waiting = pod.tail - pod.head
        for index in range(waiting):
            queues[slot, index] = queues[slot, pod.head + index]
        pod.head, pod.tail = 0, waiting
        fleet.longest_queue = max(fleet.longest_queue, waiting)


@njit(cache=True, inline="always")
def _lose(fleet: Record, at_s: float, count: int) -> None:
    fleet.refused += count
    if at_s >= fleet.scored_from_s:
        fleet.scored += count
        fleet.scored_misses += count
    fleet.misses += count


@njit(cache=True, inline="always")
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


@njit(cache=True, inline="always")
def _complete(pod: Record, fleet: Record, running: Array, slot: int, now_s: float) -> None:
    """A server counts a batch when it ends."""
    for instance in range(running.shape[1]):
        batch = running[slot, instance]
        if batch.size > 0 and batch.end_s <= now_s:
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


@njit(cache=True, inline="always")
def _catch_up(
    slot: int,
    now_s: float,
    fleet: Record,
    pods: Array,
    running: Array,
    queues: Array,
    scrapes: Array,
    latencies: Array,
    summaries: Array,
    batch_for: Array,
) -> None:
    pod = pods[slot]
    while pod.next_event_s <= now_s:
        _complete(pod, fleet, running, slot, pod.next_event_s)
        if pod.scrape_s <= pod.dispatch_s:
            _scrape(pod, fleet, scrapes, slot)
        else:
            _dispatch(pod, fleet, running, queues, latencies, summaries, batch_for, slot)
        _plan(pod, fleet, queues, slot)


@njit(cache=True, inline="always")
def _scrape(pod: Record, fleet: Record, scrapes: Array, slot: int) -> None:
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
    pod.scrape_count += 1
    pod.scrape_s += fleet.scrape_interval_s


@njit(cache=True, inline="always")
def _dispatch(
    pod: Record,
    fleet: Record,
    running: Array,
    queues: Array,
    latencies: Array,
    summaries: Array,
    batch_for: Array,
    slot: int,
) -> None:
    now_s = pod.dispatch_s
    while pod.head < pod.tail and now_s - queues[slot, pod.head] >= fleet.timeout_s:
        _time_out(pod, fleet, queues[slot, pod.head], now_s)
    if pod.head == pod.tail:
        return
    size = min(pod.tail - pod.head, len(batch_for) - 1)
    # Past the delay everything goes. Before it, or with no delay at all, the largest preferred size that fits does.
    if not (fleet.max_queue_delay_s > 0 and now_s >= queues[slot, pod.head] + fleet.max_queue_delay_s):
        size = batch_for[size]
    took_s = fleet.alpha_s * size + fleet.beta_s

    part = _summary_part(pod, summaries, slot, now_s) if summaries.shape[2] > 0 else -1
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
        latencies[latency_bin] += 1
        if part >= 0:
            summaries[slot, part, latency_bin] += 1
    fleet.misses += misses
    fleet.scored += scored
    fleet.scored_misses += scored_misses
    pod.head += size
    pod.in_flight += size

    is_placed, pod.free_s = False, math.inf
    for instance in range(running.shape[1]):
        batch = running[slot, instance]
        if batch.size == 0 and not is_placed:
            batch.size, batch.end_s, batch.took_s, batch.queue_s = size, now_s + took_s, took_s, queue_s
            is_placed = True
        pod.free_s = min(pod.free_s, max(now_s, batch.end_s))
    pod.last_end_s = max(pod.last_end_s, now_s + took_s)


@njit(cache=True, inline="always")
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


@njit(cache=True, inline="always")
def _latency_bin(linear: float) -> int:
    if linear < LINEAR_BINS:
        return int(linear)
    return min(LATENCY_BINS - 1, LINEAR_BINS + int(16 * math.log2(linear / LINEAR_BINS)))


@njit(cache=True, inline="always")
def _summary_part(pod: Record, summaries: Array, slot: int, now_s: float) -> int:
    """A summary covers the last minute in five parts, and drops the oldest as a new one starts."""
    period = int(now_s * SUMMARY_PARTS / SUMMARY_WINDOW_S)
    for stale in range(max(pod.summary_period + 1, period - SUMMARY_PARTS + 1), period + 1):
        for latency_bin in range(LATENCY_BINS):
            summaries[slot, stale % SUMMARY_PARTS, latency_bin] = 0
    pod.summary_period = max(pod.summary_period, period)
    return period % SUMMARY_PARTS
