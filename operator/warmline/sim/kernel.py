"""The compiled inner loop: arrivals, queues, batches and scrapes. `fleet.py` owns the arrays that it works on.

`advance` brings a pod up to date only when a request reaches it, which is quick. Where the balancer or the clients
react to what the pods do, `advance_in_order` takes the events of all pods in the order of their times.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from warmline.sim.jit import Function, compiled
from warmline.sim.layout import (
    BATCHES,
    BUSY_S,
    CANCELLATIONS,
    COMPUTE_S,
    DROPS_EARLY,
    DROPS_LATE,
    DROPS_NEVER,
    FAILURES,
    FIRST_QUANTILE,
    INVALID,
    LATENCY_BINS,
    LATENCY_S,
    LEAST_REQUESTS,
    LINEAR_BINS,
    OFFERED,
    PENDING,
    QUEUE_S,
    REQUESTS,
    ROUND_ROBIN,
    SUMMARY_PARTS,
    SUMMARY_WINDOW_S,
    TIME_S,
    Arrays,
)

Array = Any
Record = Any

# A closed-loop client whose request was refused waits this long, so that time passes while no pod is Ready.
_RETRY_S = 1.0
# With a queue policy, Triton's batcher misses the end of one batch in so many, and looks again after its timer.
# On Triton 2.51 it missed 8 of 26. That is a race between two threads, so it differs between machines.
_BATCHES_PER_MISS = 3
_BATCHER_TIMER_S = 0.5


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
    pods = arrays.pods
    ready = routed = 0
    for at_s in arrivals_s:
        while ready < routable and pods[order[ready]].ready_s <= at_s:
            ready += 1
        fleet.arrived += burst
        if ready == 0:
            _lose(fleet, at_s, burst)
            continue
        slot = order[_next_turn(fleet, routes[routed], ready)]
        routed += 1
        if pods[slot].next_event_s <= at_s:
            _catch_up(slot, at_s, fleet, arrays)
        for _ in range(burst):
            _admit(fleet, arrays, slot, at_s, at_s)
    _end_step(fleet, arrays, order, end_s)


@_entry
def advance_in_order(
    sends_s: Array,
    count: int,
    routes: Array,
    end_s: float,
    order: Array,
    routable: int,
    shared: Array,
    plain_arrays: tuple[Array, ...],
) -> tuple[int, int]:
    """As `advance`. `sends_s` is a ring that starts with the sorted times of `count` requests that no pod has yet.

    A closed-loop client adds to it after each answer. Returns the start and the end of what is left in it.
    """
    fleet, arrays = shared[0], Arrays(*plain_arrays)
    now_s, ready, first, last = fleet.step_start_s, 0, 0, count
    while now_s <= end_s:
        while ready < routable and arrays.pods[order[ready]].ready_s <= now_s:
            ready += 1
        left, refused = fleet.left, fleet.refused
        event_s, event_slot = _next_pod_event(arrays, order)
        sent_s = sends_s[first % len(sends_s)] if first < last else math.inf
        is_expired = sent_s + fleet.gateway_timeout_s <= now_s
        slot = -1
        if sent_s <= now_s < event_s and not is_expired:
            slot = _choose_pod(fleet, arrays.pods, order, ready, routes[first % len(routes)])

        if event_s <= now_s:
            _catch_up(event_slot, now_s, fleet, arrays)
            _complete(arrays.pods[event_slot], fleet, arrays, event_slot, now_s)
        elif slot >= 0:
            first += 1
            if arrays.pods[slot].tail == arrays.queues.shape[1]:
                _compact(arrays, slot)
            _admit(fleet, arrays, slot, now_s, sent_s)
        elif is_expired or (sent_s <= now_s and fleet.max_in_flight == 0):
            first += 1
            _lose(fleet, sent_s, 1)
        else:
            ready_s = arrays.pods[order[ready]].ready_s if ready < routable else math.inf
            now_s = min(event_s, ready_s, sent_s if sent_s > now_s else sent_s + fleet.gateway_timeout_s)

        if fleet.is_closed_loop:
            next_s = now_s + fleet.think_s + _RETRY_S * (fleet.refused > refused)
            last = _send_again(fleet, sends_s, first, last, next_s, fleet.left - left + fleet.refused - refused)
    _end_step(fleet, arrays, order, end_s)
    return first, last


@_part
def _send_again(fleet: Record, sends_s: Array, first: int, last: int, at_s: float, clients: int) -> int:
    """Adds these clients' next requests to the ring, which stays sorted. Returns its new end."""
    if first < last:
        at_s = max(at_s, sends_s[(last - 1) % len(sends_s)])
    if at_s >= fleet.last_send_s:
        return last
    for index in range(last, last + clients):
        sends_s[index % len(sends_s)] = at_s
    return last + clients


@_part
def _next_pod_event(arrays: Arrays, order: Array) -> tuple[float, int]:
    """The time of the next dispatch, scrape or end of a batch, and its pod."""
    first_s, first_slot = math.inf, -1
    for slot in order:
        event_s = arrays.pods[slot].next_event_s
        for instance in range(arrays.running.shape[1]):
            if arrays.running[slot, instance].size > 0:
                event_s = min(event_s, arrays.running[slot, instance].end_s)
        if event_s < first_s:
            first_s, first_slot = event_s, slot
    return first_s, first_slot


@_part
def _next_turn(fleet: Record, route: float, ready: int) -> int:
    """A place among the Ready pods."""
    if fleet.balancing != ROUND_ROBIN:
        return int(route * ready)
    fleet.turns += 1
    return int(fleet.turns % ready)


@_part
def _choose_pod(fleet: Record, pods: Array, order: Array, ready: int, route: float) -> int:
    """Its slot, or -1 if no Ready pod has room."""
    chosen, least = -1, fleet.max_in_flight if fleet.max_in_flight > 0 else 2**62
    start = _next_turn(fleet, route, ready) if ready > 0 else 0
    for place in range(start, start + ready):
        slot = order[place if place < ready else place - ready]
        inside = pods[slot].tail - pods[slot].head + pods[slot].in_flight
        if inside < least:
            chosen, least = slot, inside
            if fleet.balancing != LEAST_REQUESTS:
                break
    return chosen


@_part
def _admit(fleet: Record, arrays: Arrays, slot: int, now_s: float, sent_s: float) -> None:
    pod = arrays.pods[slot]
    pod.offered += 1
    if pod.tail - pod.head >= fleet.max_queue_size:
        _log_refusal(fleet, arrays.ends_s)
        _lose(fleet, sent_s, 1)
        return
    arrays.queues[slot, pod.tail] = now_s
    if fleet.max_in_flight > 0:
        arrays.sent[slot, pod.tail] = sent_s
        fleet.total_latency_s += now_s - sent_s
    pod.tail += 1
    fleet.admitted += 1
    fleet.admitted_times_s += now_s - fleet.step_start_s
    if pod.tail - pod.head <= fleet.least_preferred or fleet.has_queue_policy:
        _plan(pod, fleet, arrays.queues, slot)


@_part
def _end_step(fleet: Record, arrays: Arrays, order: Array, end_s: float) -> None:
    for slot in order:
        _catch_up(slot, end_s, fleet, arrays)
        _complete(arrays.pods[slot], fleet, arrays, slot, end_s)
        _compact(arrays, slot)
        fleet.longest_queue = max(fleet.longest_queue, arrays.pods[slot].tail)


@_part
def _compact(arrays: Arrays, slot: int) -> None:
    """Moves the waiting requests to the start of their row."""
    pod = arrays.pods[slot]
    waiting = pod.tail - pod.head
    for index in range(waiting):
        arrays.queues[slot, index] = arrays.queues[slot, pod.head + index]
        arrays.sent[slot, index] = arrays.sent[slot, pod.head + index]
    pod.head, pod.tail = 0, waiting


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
        free_s = _noticed_free_s(pod, queues[slot, pod.tail - 1]) if fleet.has_queue_policy else pod.free_s
        pod.dispatch_s = max(free_s, due_s)
    pod.next_event_s = min(pod.dispatch_s, pod.scrape_s)


@_part
def _noticed_free_s(pod: Record, last_arrival_s: float) -> Any:
    """With a queue policy, Triton builds no batch ahead of time, so its batcher must notice that an instance is free.

    If it misses that, the next request to join the queue wakes it, or else its timer. A refused request does not.
    See WaitForPayloadSlotAvailable in Triton's dynamic_batch_scheduler.cc.
    """
    return max(pod.free_s, min(pod.wake_s, last_arrival_s) if last_arrival_s >= pod.free_s else pod.wake_s)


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
    scrapes[slot, row, CANCELLATIONS] = pod.cancellations
    scrapes[slot, row, INVALID] = int(pod.offered * fleet.invalid_per_request)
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
    stretch *= pod.time_factor * (fleet.new_pod_time_factor if now_s < pod.new_until_s else 1.0)
    _remove_expired(pod, fleet, arrays, slot, stretch)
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
    took_s *= _next_input_factor(fleet, arrays.inputs, size)
    _log_ends(fleet, ends_s, size, now_s + took_s)

    free = 0
    while running[slot, free].size > 0 or running[slot, free].free_s > now_s:
        free += 1
    queue_s, misses, scored, scored_misses = 0.0, 0, 0, 0
    for index in range(pod.head, pod.head + size):
        arrived_s, sent_s = queues[slot, index], arrays.sent[slot, index]
        queue_s += now_s - arrived_s
        latency_s = now_s - sent_s + took_s
        is_miss, is_scored = latency_s > fleet.miss_s, sent_s >= fleet.scored_from_s
        misses += is_miss
        scored += is_scored
        scored_misses += is_miss & is_scored
        arrays.latencies[_latency_bin(latency_s * fleet.bins_per_s)] += 1
        if arrays.summaries.shape[2] > 0:
            # The server does not know of the time in a gateway.
            at_server_s = now_s - arrived_s + took_s
            arrays.running_bins[slot, free, index - pod.head] = _latency_bin(at_server_s * fleet.bins_per_s)
    fleet.misses += misses
    fleet.scored += scored
    fleet.scored_misses += scored_misses
    pod.head += size
    pod.in_flight += size

    batch = running[slot, free]
    batch.size, batch.end_s, batch.took_s, batch.queue_s = size, now_s + took_s, took_s, queue_s
    batch.free_s = batch.end_s + fleet.gap_s + fleet.gap_share * took_s
    pod.free_s = math.inf
    for instance in range(running.shape[1]):
        pod.free_s = min(pod.free_s, max(now_s, running[slot, instance].free_s))
    is_missed = pod.free_s > now_s and (pod.batches + 1) % _BATCHES_PER_MISS == 0
    pod.wake_s = pod.free_s + _BATCHER_TIMER_S * is_missed
    pod.last_end_s = max(pod.last_end_s, now_s + took_s)


@_part
def _remove_expired(pod: Record, fleet: Record, arrays: Arrays, slot: int, stretch: float) -> None:
    """As in Triton, a request stays in the queue until a batch would take it."""
    now_s = pod.dispatch_s
    while pod.head < pod.tail:
        arrived_s, sent_s = arrays.queues[slot, pod.head], arrays.sent[slot, pod.head]
        if now_s - sent_s >= fleet.client_timeout_s:
            pod.cancellations += 1
        elif _is_given_up(pod, fleet, arrays.sizes, now_s - arrived_s, stretch):
            pod.failures += 1
        else:
            return
        _time_out(pod, fleet, arrived_s, sent_s, now_s)
        _log_ends(fleet, arrays.ends_s, 1, math.inf)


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
    # Closed-loop clients can send more than was drawn for.
    return stretches[(fleet.stretches_used - 1) % len(stretches)]


@_part
def _next_input_factor(fleet: Record, inputs: Array, size: int) -> Any:
    """Nothing depends on an input's size before its batch starts, so it is drawn then."""
    if len(inputs) == 0:
        return 1.0
    largest = total = 0.0
    for index in range(fleet.inputs_used, fleet.inputs_used + size):
        input_size = inputs[index % len(inputs)]
        largest, total = max(largest, input_size), total + input_size
    fleet.inputs_used += size
    return largest if fleet.pads_inputs else total / size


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
def _time_out(pod: Record, fleet: Record, arrived_s: float, sent_s: float, now_s: float) -> None:
    pod.head += 1
    fleet.timed_out += 1
    fleet.misses += 1
    fleet.left += 1
    fleet.left_times_s += now_s - fleet.step_start_s
    fleet.total_latency_s += now_s - arrived_s
    if sent_s >= fleet.scored_from_s:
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
    for index in range(len(arrays.quantiles)):
        while within < arrays.quantiles[index] * total:
            reached += 1
            for part in range(SUMMARY_PARTS):
                within += summaries[slot, part, reached]
        arrays.scrapes[slot, row, FIRST_QUANTILE + index] = reached
