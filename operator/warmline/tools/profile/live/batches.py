"""A batch profile, measured on a running Triton: first one batch at a time, and then under load."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from warmline.api.duration import format_duration
from warmline.errors import InputError
from warmline.tools.profile.batching import batching_notes, batching_of
from warmline.tools.profile.fit import batch_times_s, fit_profile
from warmline.tools.profile.flags import LiveFlags
from warmline.tools.profile.format import Batching, BatchProfile, Sustained
from warmline.tools.profile.live import loaded
from warmline.tools.profile.live import sweep as sweeps
from warmline.tools.profile.live.ramp import Ramp, Window, hold_s, sustained_in
from warmline.tools.profile.live.sweep import Sample, Sweep
from warmline.tools.serving import inputs
from warmline.tools.serving.client import Triton
from warmline.tools.serving.endpoint import RefusedError, ServingError
from warmline.tools.serving.feed import Feed
from warmline.tools.serving.load import MAX_IN_FLIGHT
from warmline.tools.serving.model import ServedModel
from warmline.tools.serving.server import Target
from warmline.tools.serving.statistics import batches_by_model, leads_to_several, read_counters
from warmline.wording import listed, significant

# Of the whole time. The rest is for the load.
_SWEEP_SHARE = 0.2
# A rate must be held for this many full batches, and for this long, to be measured.
_BATCHES_A_STEP, _SHORTEST_STEP_S = 4, 1.0
# Requests in flight: enough for this many full batches on each instance, or for this much time on the network.
_BATCHES_IN_FLIGHT, _NETWORK_S = 4, 0.25


def measure_batches(triton: Triton, model: ServedModel, target: Target, flags: LiveFlags) -> BatchProfile:
    end_s = time.monotonic() + flags.max_duration_s
    feed = Feed(model, target.inputs, target.shapes)
    idle, fails_batches = _measure_idle(triton, model, target, feed, flags)
    if flags.idle:
        return idle
    if model.is_cached and target.inputs:
        return _noted(idle, "No load was sent, because the response cache would answer it. Turn the cache off.")
    if fails_batches:
        return _noted(idle, "No load was sent, because the server fails the batches that it would form.")
    return _measure_loaded(triton, model, target, feed, flags, idle, end_s - time.monotonic())


def _noted(profile: BatchProfile, note: str) -> BatchProfile:
    return profile.model_copy(update={"notes": (*profile.notes, note)})


def _measure_idle(
    triton: Triton, model: ServedModel, target: Target, feed: Feed, flags: LiveFlags
) -> tuple[BatchProfile, bool]:
    """With whether the server failed a size."""
    settings = {each.name: batching_of(each.config) for each in model.steps or (model,)}
    sizes, notes = _choose_sizes(model, flags, feed.largest_batch)
    limit = format_duration(flags.max_duration_s)
    flags.say(
        f"Sending {target.name} one batch at a time, of up to {sizes[-1]:,} items. "
        f"{'It' if flags.idle else 'Load follows, and it all'} ends within {limit}."
    )
    batches_before = batches_by_model(triton)
    enough_s = flags.max_duration_s * (1 if flags.idle else _SWEEP_SHARE)
    try:
        sweep = Sweep(triton, model, feed, flags, sizes)
        sweep.run(enough_s)
    except RefusedError as error:
        fix = "" if target.inputs else "; if it cannot take made-up inputs, give real ones in --inputs"
        raise ServingError(f"the model failed a request: {error}{fix}") from error
    samples = sweeps.usable(sweep.samples)
    if not sweep.rounds:
        raise ServingError(
            f"not one round of batch sizes ended within {limit}; raise --max-duration, or give fewer --batch-sizes"
        )
    if not (points := sweeps.points_of(samples)):
        raise ServingError("its response cache answered every request; turn it off, or give more items in --inputs")

    batching, batching_remarks = _batching(model, settings, samples)
    others = batches_by_model(triton) - batches_before
    notes += [*feed.notes(), *_disturbances(model, sweep, flags, others), *batching_remarks]
    if target.server.is_direct and leads_to_several(triton, model):
        notes.append("This address leads to several servers, and the profile is of one of them.")
    profile = fit_profile(
        points,
        source=f"Triton at {target.name}, version {model.version} of the model",
        notes=notes,
        model=model.name,
        batching=batching,
        breakdowns=sweeps.breakdowns_of(samples, with_network=target.server.is_direct),
    )
    # The fit asks for more sizes, which such a model does not have, or which the load will give.
    if model.max_batch_size == 1 or not flags.idle:
        profile = profile.model_copy(update={"notes": tuple(notes)})
    return profile, sweep.refusal is not None


def _measure_loaded(
    triton: Triton,
    model: ServedModel,
    target: Target,
    feed: Feed,
    flags: LiveFlags,
    idle: BatchProfile,
    duration_s: float,
) -> BatchProfile:
    batching = idle.batching
    full_s = batch_times_s(idle, batching.max_batch_size or 1)[-1]
    at_once = (batching.max_batch_size or 1) * (batching.instances or 1)
    if hold_s(duration_s) < (needed_s := max(_BATCHES_A_STEP * full_s, _SHORTEST_STEP_S)):
        needed = format_duration(needed_s / hold_s(1) / (1 - _SWEEP_SHARE) * 1.2)
        return _noted(idle, f"No load was sent, because there was too little time. Give --max-duration {needed}.")

    expected_rps = at_once / full_s
    in_flight = min(round(max(_BATCHES_IN_FLIGHT * at_once + 8, _NETWORK_S * expected_rps)), MAX_IN_FLIGHT)
    sender = triton.sender(model.name, model.version, feed.single_request)
    ramp = Ramp(sender, flags, max_in_flight=in_flight, usual_backlog=at_once)
    readings: list[loaded.Reading] = []

    def read() -> None:
        asked_s, counters = ramp.run.now_s(), read_counters(triton, model)
        readings.append(((asked_s + ramp.run.now_s()) / 2, counters))

    def measure(window: Window) -> tuple[float, float | None]:
        throughput = loaded.throughput_in(readings, window)
        return throughput.items_per_s, None if model.steps else throughput.batch_size

    ramp.send(target.name, expected_rps, duration_s, read)
    steps, notes = ramp.steps(measure), [*idle.notes, *ramp.notes()]
    if not target.server.is_direct:
        notes.append(
            "The load went through a port-forward, which can be slower than the server. If so, give an address."
        )
    # A full queue stalls Triton's batcher, so such a server does best just below an overload.
    served_rps = max(map(sustained_in, steps)) if batching.max_queue_size else sustained_in(steps[-1])
    fields: dict[str, Any] = {
        "source": f"{idle.source}, under load",
        "under_load": True,
        "sustained": Sustained(requests_per_s=served_rps, is_limit=ramp.is_limit, steps=steps),
    }
    # An ensemble counts each request as a batch, so only its throughput can be measured.
    if not model.steps:
        fitted = fit_profile(loaded.table_under_load(readings, idle.table), source=idle.source)
        timings = ("alpha_s", "beta_s", "fit_error", "worst_fit_error", "table", "service_spread")
        fields |= {name: getattr(fitted, name) for name in timings} | {"uses_table": True}
        # The waits that a queue policy causes are simulated, and must not be counted twice.
        if ramp.is_limit and not (batching.max_queue_size or batching.queue_timeout_s):
            gap_s, gap_share = loaded.gaps_in(readings, ramp.windows, batching)
            fields |= {"gap_s": round(gap_s, 6), "gap_share": significant(min(gap_share, 1000), 3)}
    return idle.model_copy(update=fields | {"notes": tuple(notes)})


def _choose_sizes(model: ServedModel, flags: LiveFlags, largest: int) -> tuple[list[int], list[str]]:
    limit = f"a request may hold {inputs.MAX_REQUEST_BYTES // 2**20} MiB"
    if not flags.batch_sizes:
        preferred = {size for size in model.config.dynamic_batching.preferred_batch_size[:16] if 0 < size <= largest}
        notes = [f"Batches stop at {largest}, since {limit}."] if largest < model.max_batch_size else []
        return sorted({*inputs.doubling_sizes(largest), *preferred}), notes
    if max(flags.batch_sizes) > largest:
        cause = limit if largest < model.max_batch_size else f"its max_batch_size is {model.config.max_batch_size}"
        raise InputError(f"--batch-sizes: {largest} is the most for {model.name}, since {cause}")
    return flags.batch_sizes, []


def _batching(
    model: ServedModel, settings: dict[str, Batching], samples: Sequence[Sample]
) -> tuple[Batching, list[str]]:
    notes = []
    if model.steps:
        instances = {name: each.instances or 1 for name, each in settings.items()}
        slowest = sweeps.slowest_step(samples, instances)
        notes.append(
            "A batch's time is the sum of the ensemble's steps. They overlap under load, so a plan may have spare "
            f"replicas. The batching settings are those of the busiest step; --model {slowest} measures it alone."
        )
        model = next(step for step in model.steps if step.name == slowest)
    batching = settings[model.name]
    return batching, notes + batching_notes(model.config, is_served=True)


def _disturbances(model: ServedModel, sweep: Sweep, flags: LiveFlags, batches: Counter[str]) -> list[str]:
    notes = []
    if sweep.refusal:
        notes.append(
            f"Batches of {sweep.refusal[0]} and more are left out, since the server failed one: {sweep.refusal[1]}."
        )
    if sweep.rounds < flags.repeats and flags.idle:
        notes.append(f"Time ran out after {sweep.rounds} of {flags.repeats} rounds; --max-duration gives more.")
    if foreign := sum(each.gained.requests - 1 for each in sweep.samples):
        notes.append(
            f"Other clients sent this model {foreign} requests meanwhile, which may have slowed these or shared their "
            "batches. An idle server gives a better profile."
        )
    elif shared := sweeps.steps_with_other_callers(sweep.samples):
        notes.append(
            f"The requests to {', '.join(shared)} varied, so other clients may call it too, and be in its stages."
        )
    own = {model.name, *(step.name for step in model.steps), *model.inner_ensembles}
    if others := sorted(batches.keys() - own):
        notes.append(f"Other models ran on the server meanwhile, and may have slowed this one: {listed(others)}.")
    if hits := sum(each.hit_cache for each in sweep.samples if each.is_alone):
        notes.append(f"The response cache answered {hits} of {len(sweep.samples)} requests, which are left out.")
    if drift := sweeps.drift_of(sweep.samples):
        change, cause = ("slower", "heat or a neighbour") if drift > 0 else ("quicker", "a long warm-up")
        notes.append(f"The later rounds were {abs(drift):.0%} {change} than the earlier ones, as from {cause}.")
    return notes
