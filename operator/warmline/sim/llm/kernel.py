"""The engine's inner loop. It is one file because Numba's cache does not see a change in another.

A step is planned when it starts and counted when it ends, so that no metric shows the future. Decoding requests all
gain one token a step, so a step visits them only if one of them finishes.
"""

import math
from typing import Any

from warmline.sim.jit import compiled
from warmline.sim.llm import layout as at
from warmline.sim.llm.layout import COUNTS, PADDED_BOUNDS_S, Common

Array = Any
Record = Any
# The pods, their engines, and by engine the queues, the running requests and the metrics; then the pods' scrapes.
Arrays = tuple[Array, Array, Array, Array, Array, Array]


@compiled
def route(
    arrivals: tuple[Array, Array, Array, Array, Array],
    first: int,
    end_s: float,
    order: Array,
    routable: int,
    common: Common,
    arrays: Arrays,
) -> int:
    """Plays the arrivals from `first` on. Returns -1 at `end_s`, or the arrival for which a queue must first grow.

    `order` lists the live pods: `routable` of them by the time they are Ready, then those draining.
    """
    times_s, prompts, outputs, prefixes, draws = arrivals
    pods, engines, queues, _, metrics, _ = arrays
    shared, ready = common.shared[0], 0
    for index in range(first, len(times_s)):
        now_s = times_s[index]
        while ready < routable and pods[order[ready]].ready_s <= now_s:
            ready += 1
        if ready == 0:
            _fail(common, shared.arrived, now_s, now_s)
            shared.arrived += 1
            continue
        slot = order[int(draws[index] * ready)]
        _scrape_until(slot, now_s, common, arrays)
        own = _least_loaded(engines[slot])
        size = prompts[index], outputs[index], prefixes[index]
        if not submit(engines[slot, own], queues[slot, own], metrics[slot, own], common, now_s, size):
            return index
    for slot in order:
        _scrape_until(slot, end_s, common, arrays)
    return -1


@compiled
def _least_loaded(engines: Array) -> int:
    """As vLLM chooses among a pod's engines."""
    best, least = 0, 2**62
    for own in range(len(engines)):
        score = 4 * (engines[own].tail - engines[own].head) + engines[own].running
        if score < least:
            best, least = own, score
    return best


@compiled
def _scrape_until(slot: int, now_s: float, common: Common, arrays: Arrays) -> None:
    pods, engines, queues, running, metrics, scrapes = arrays
    pod = pods[slot]
    while True:
        for own in range(engines.shape[1]):
            until_s = min(now_s, pod.scrape_s)
            advance(engines[slot, own], queues[slot, own], running[slot, own], metrics[slot, own], common, until_s)
            pod.last_end_s = max(pod.last_end_s, engines[slot, own].last_end_s)
        if pod.scrape_s > now_s:
            return
        scrape(metrics[slot], pod.scrape_s, scrapes[slot, pod.scrape_count % scrapes.shape[1]])
        pod.scrape_count += 1
        pod.scrape_s += common.shared[0].scrape_interval_s


@compiled
def scrape(metrics: Array, now_s: float, out: Array) -> None:
    """`metrics` are those of a pod's engines, which are added up."""
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            is_added_up = row != COUNTS and 0 < column <= at.COUNT
            out[row, column] = out[row, column - 1] if is_added_up else 0.0
            for own in range(len(metrics)):
                out[row, column] += metrics[own, row, column]
    out[COUNTS, at.KV_SHARE] /= len(metrics)
    out[COUNTS, at.TIME_S] = now_s


@compiled
def submit(
    engine: Record, queue: Array, metrics: Array, common: Common, now_s: float, size: tuple[int, int, int]
) -> bool:
    """The engine must have been advanced to `now_s`. False, with nothing done, if the queue must first grow."""
    (prompt, output, prefix), number = size, common.shared[0].arrived
    # A preemption may send any running request back.
    if engine.tail - engine.head + engine.running >= len(queue):
        return False
    common.shared[0].arrived += 1
    if prompt + output > common.shared[0].kv_cache_tokens:
        metrics[COUNTS, at.FAILURES] += 1
        _fail(common, number, now_s, now_s)
        return True
    request = queue[engine.tail & (len(queue) - 1)]
    request.id, request.arrived_s, request.prompt, request.output = number, now_s, prompt, output
    request.generated, request.scheduled_s, request.prefix = 0, math.inf, prefix
    metrics[COUNTS, at.ARRIVALS] += 1
    metrics[COUNTS, at.UNANSWERED_TOKENS] += prompt
    engine.tail += 1
    return True


@compiled
def advance(engine: Record, queue: Array, running: Array, metrics: Array, common: Common, until_s: float) -> None:
    """`clock_s` is when the step in progress ends, or the present if there is none."""
    while engine.clock_s <= until_s:
        if engine.step_s > 0:
            _end_step(engine, running, metrics, common)
        # More requests may arrive at this very time.
        if engine.clock_s == until_s:
            return
        _start_step(engine, queue, running, metrics, common, until_s)


@compiled
def _start_step(engine: Record, queue: Array, running: Array, metrics: Array, common: Common, until_s: float) -> None:
    shared = common.shared[0]
    was_running = engine.running
    while engine.kv_tokens + engine.decoding > shared.kv_cache_tokens:
        _preempt(engine, queue, running, metrics)
    engine.kv_tokens += engine.decoding
    budget = whole_budget = shared.step_tokens - engine.decoding
    if engine.running > engine.decoding:
        request = running[engine.decoding]
        chunk = min(budget, request.prompt + request.generated - request.computed)
        if engine.kv_tokens + chunk > shared.kv_cache_tokens:
            _preempt(engine, queue, running, metrics)
        else:
            request.computed += chunk
            engine.kv_tokens += chunk
            budget -= chunk
    # A step that preempts admits nothing, and is not repeated unseen: the next may admit.
    has_preempted = engine.running < was_running
    repeat_until_s = engine.clock_s if has_preempted else until_s
    while engine.head < engine.tail:
        request = queue[engine.head & (len(queue) - 1)]
        gives_up_s = request.arrived_s + shared.timeout_s if request.generated == 0 else math.inf
        if gives_up_s <= engine.clock_s:
            _give_up(request, engine.clock_s, metrics, common)
            engine.head += 1
            continue
        tokens = request.prompt + request.generated
        is_full = engine.running == shared.max_running or engine.kv_tokens + tokens > shared.kv_cache_tokens
        if has_preempted or budget == 0 or is_full:
            repeat_until_s = min(repeat_until_s, gives_up_s)
            break
        shared.most_kv_tokens = max(shared.most_kv_tokens, engine.kv_tokens + tokens)
        cached = _look_up(engine, request, shared)
        request.cached = cached if request.generated == 0 else request.cached
        chunk = min(budget, tokens - cached)
        request.computed, request.scheduled_s = cached + chunk, min(request.scheduled_s, engine.clock_s)
        engine.kv_tokens += request.computed
        budget -= chunk
        running[engine.running] = request
        engine.running += 1
        engine.head += 1
    engine.left_waiting = engine.tail - engine.head
    if engine.running == 0:
        _set_gauges(engine, metrics, common)
        engine.clock_s = until_s
        return
    if budget == whole_budget:
        engine.step_s = common.decode_s[engine.decoding] * engine.time_factor
        _repeat_decode(engine, metrics, common, repeat_until_s)
    else:
        engine.step_s = common.prefill_s[whole_budget - budget]
        if engine.decoding > 0:
            engine.step_s += common.decode_s[engine.decoding] - shared.overlap_s
        engine.step_s *= engine.time_factor
    engine.clock_s += engine.step_s


@compiled
def _look_up(engine: Record, request: Record, shared: Record) -> int:
    """The tokens that need no computing. A prefix is kept until newer tokens have filled the cache's free part."""
    if shared.is_decode_pool and request.generated == 0:
        return int(request.prompt - 1)
    last_use, cached = engine.prefix_used[request.prefix], 0
    if last_use > 0 and engine.allocated - last_use <= shared.kv_cache_tokens - engine.kv_tokens:
        cached = min(shared.prefix_tokens, request.prompt - 1)
    engine.allocated += request.prompt + request.output - cached
    engine.prefix_used[request.prefix] = engine.allocated
    return cached


@compiled
def _drop_those_who_left(engine: Record, running: Array, metrics: Array, common: Common) -> None:
    """During their prefill, whose work is then in no counter."""
    kept = engine.decoding
    for index in range(engine.decoding, engine.running):
        request = running[index]
        if request.generated == 0 and request.arrived_s + common.shared[0].timeout_s <= engine.clock_s:
            engine.kv_tokens -= request.computed
            _give_up(request, engine.clock_s, metrics, common)
            continue
        if kept < index:
            running[kept] = request
        kept += 1
    engine.running = kept


@compiled
def _give_up(request: Record, now_s: float, metrics: Array, common: Common) -> None:
    metrics[COUNTS, at.FAILURES] += 1
    metrics[COUNTS, at.UNANSWERED_TOKENS] -= request.prompt
    _fail(common, request.id, request.arrived_s, now_s)


@compiled
def _repeat_decode(engine: Record, metrics: Array, common: Common, until_s: float) -> None:
    """Runs at once the copies of the planned step that end before `until_s` and change nothing but counts."""
    steps = min(math.ceil((until_s - engine.clock_s) / engine.step_s) - 1, engine.next_finish_step - engine.steps - 1)
    room = common.shared[0].kv_cache_tokens - engine.kv_tokens
    if steps * engine.decoding > room:
        steps = room // engine.decoding
    if steps > 0:
        _count_steps(engine, metrics, steps)
        engine.clock_s += steps * engine.step_s
        engine.last_end_s = engine.clock_s
        engine.kv_tokens += (steps - 1) * engine.decoding
        _set_gauges(engine, metrics, common)
        engine.kv_tokens += engine.decoding


@compiled
def _preempt(engine: Record, queue: Array, running: Array, metrics: Array) -> None:
    """The newest request loses its cache, and goes to the front of the queue to compute it again."""
    engine.running -= 1
    request = running[engine.running]
    if engine.running < engine.decoding:
        engine.decoding -= 1
        request.generated, request.last_token_s = request.output - (request.finish_step - engine.steps), engine.clock_s
        request.computed = request.prompt + request.generated - 1
    engine.kv_tokens -= request.computed
    engine.head -= 1
    queue[engine.head & (len(queue) - 1)] = request
    metrics[COUNTS, at.PREEMPTIONS] += 1


@compiled
def _end_step(engine: Record, running: Array, metrics: Array, common: Common) -> None:
    shared = common.shared[0]
    shared.most_kv_tokens = max(shared.most_kv_tokens, engine.kv_tokens)
    shared.most_running = max(shared.most_running, engine.running)
    _count_steps(engine, metrics, 1)
    now_s = engine.last_end_s = engine.clock_s
    engine.step_s = 0.0
    _drop_those_who_left(engine, running, metrics, common)
    while engine.decoding < engine.running:
        request = running[engine.decoding]
        if request.computed < request.prompt + request.generated:
            break
        if request.generated == 0:
            request.first_token_s = now_s
            metrics[COUNTS, at.UNANSWERED_TOKENS] -= request.prompt
            metrics[COUNTS, at.CACHED_TOKENS] += request.cached
            metrics[COUNTS, at.TRANSFERRED_TOKENS] += request.cached * shared.is_decode_pool
            metrics[COUNTS, at.PROMPT_TOKENS] += request.prompt
            _observe(metrics, at.FIRST_TOKEN, now_s - request.arrived_s, 1)
            _tell(common, at.GOT_FIRST_TOKEN, request.id, now_s)
        else:
            _observe(metrics, at.TOKEN_GAP, now_s - request.last_token_s, 1)
        metrics[COUNTS, at.OUTPUT_TOKENS] += 1
        request.generated += 1
        request.finish_step = engine.steps + request.output - request.generated
        engine.next_finish_step = min(engine.next_finish_step, request.finish_step)
        engine.decoding += 1
    if engine.next_finish_step <= engine.steps:
        kept, decoding, next_finish_step = 0, engine.decoding, 2**62
        for index in range(engine.running):
            request = running[index]
            if index < decoding:
                if request.finish_step == engine.steps:
                    _finish(engine, request, metrics, common)
                    continue
                next_finish_step = min(next_finish_step, request.finish_step)
            if kept < index:
                running[kept] = request
            kept += 1
        engine.running, engine.next_finish_step = kept, next_finish_step
    _set_gauges(engine, metrics, common)


@compiled
def _count_steps(engine: Record, metrics: Array, steps: int) -> None:
    engine.steps += steps
    metrics[COUNTS, at.STEPS] += steps
    metrics[COUNTS, at.BUSY_S] += steps * engine.step_s
    metrics[COUNTS, at.OUTPUT_TOKENS] += steps * engine.decoding
    _observe(metrics, at.TOKEN_GAP, engine.step_s, steps * engine.decoding)


@compiled
def _set_gauges(engine: Record, metrics: Array, common: Common) -> None:
    """As in vLLM, a request that arrived during a step is not yet among those waiting."""
    metrics[COUNTS, at.RUNNING], metrics[COUNTS, at.WAITING] = engine.running, engine.left_waiting
    metrics[COUNTS, at.KV_SHARE] = engine.kv_tokens / common.shared[0].kv_cache_tokens


@compiled
def _finish(engine: Record, request: Record, metrics: Array, common: Common) -> None:
    now_s = engine.clock_s
    engine.decoding -= 1
    engine.kv_tokens -= request.prompt + request.output - 1
    per_token_s = (now_s - request.first_token_s) / max(1, request.output - 1)
    metrics[COUNTS, at.FINISHED_PROMPT_TOKENS] += request.prompt
    metrics[COUNTS, at.FINISHED_OUTPUT_TOKENS] += request.output
    _observe(metrics, at.PER_OUTPUT_TOKEN, per_token_s, 1)
    _observe(metrics, at.END_TO_END, now_s - request.arrived_s, 1)
    _observe(metrics, at.QUEUE, request.scheduled_s - request.arrived_s, 1)
    _observe(metrics, at.PREFILL, request.first_token_s - request.scheduled_s, 1)
    _observe(metrics, at.DECODE, now_s - request.first_token_s, 1)
    _observe(metrics, at.INFERENCE, now_s - request.scheduled_s, 1)
    times_s = (request.first_token_s - request.arrived_s, per_token_s, now_s - request.arrived_s)
    _score(common, request.arrived_s, times_s)
    _tell(common, at.FINISHED, request.id, now_s)


@compiled
def _fail(common: Common, number: int, arrived_s: float, now_s: float) -> None:
    _score(common, arrived_s, (math.inf, math.inf, math.inf))
    _tell(common, at.FAILED, number, now_s)


@compiled
def _score(common: Common, arrived_s: float, times_s: tuple[float, float, float]) -> None:
    shared = common.shared[0]
    is_scored, has_missed = arrived_s >= shared.scored_from_s, False
    for objective in range(3):
        time_s, objective_s = times_s[objective], shared.objectives_s[objective]
        if time_s > objective_s:
            has_missed = True
            shared.scored_misses[objective] += is_scored
        if shared.keeps_times and max(time_s, objective_s) < math.inf:
            place = at.TIME_BINS // 2 + at.BINS_PER_DOUBLING * math.log2(max(1e-9, time_s / objective_s))
            common.times[objective, max(0, min(at.TIME_BINS - 1, int(place)))] += 1
    shared.left += 1
    shared.misses += has_missed
    shared.scored += is_scored


@compiled
def _observe(metrics: Array, histogram: int, time_s: float, count: int) -> None:
    bucket = 0
    while time_s > PADDED_BOUNDS_S[histogram, bucket]:
        bucket += 1
    metrics[histogram, bucket] += count
    metrics[histogram, at.SUM_S] += count * time_s


@compiled
def _tell(common: Common, kind: int, number: int, now_s: float) -> None:
    if len(common.events) > 0:
        event = common.events[common.shared[0].event_count]
        event.kind, event.id, event.time_s = kind, number, now_s
        common.shared[0].event_count += 1
