"""A profile as the replica that is simulated. No replica serves more than its profile's server sustained."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from warmline.errors import InputError
from warmline.sim.inputs import Inputs
from warmline.sim.llm.model import Curve, EngineModel, Timings
from warmline.sim.server import ServerModel
from warmline.tools.profile.fit import Floats, batch_times_s, notes_of
from warmline.tools.profile.format import Batching, BatchProfile, SustainedTokens
from warmline.tools.profile.policy import as_line, policy_profile
from warmline.wording import format_rate

# The share of an idle table's throughput that is counted on. An H100 whose table gave 990 req/s sustained 850.
IDLE_TABLE_SHARE = 0.85
# The share of a measured speed that is counted on. Two minutes of load measure it to within a few percent.
MEASURED_SHARE = 0.97
_UPPER_BOUND = (
    "{}, so its throughput is an upper bound, and only {} is counted on. "
    "To measure the real throughput, run warmline profile on a live server."
)
_NO_GAPS = "A table of batch times leaves out the time between batches"
_NO_LOAD = "This profile was not taken under load"
_SUSTAINED = (
    "The profile's server sustained {}. No replica is taken to serve more, and "
    f"{MEASURED_SHARE:.0%} of the measured speed is counted on."
)


def server_of(profile: BatchProfile, **overrides: Any) -> ServerModel:
    """`overrides` are ServerModel's fields, and those that are None are left out. A line replaces the table."""
    given = {name: value for name, value in overrides.items() if value is not None}
    timings = {"alpha_s", "beta_s", "service_spread", "gap_s", "gap_share", "concurrent_slowdown"}
    settings = profile.model_dump(include=timings, exclude_none=True)
    if profile.inputs:
        settings["inputs"] = Inputs(**profile.inputs.model_dump())
    settings |= settings_of(profile.batching) | given
    if "max_batch" not in settings:
        raise InputError("the profile does not tell the largest batch; give --max-batch or --model-config")
    settings.setdefault("has_queue_policy", bool(profile.batching.queue_timeout_s or settings.get("max_queue_size")))
    # Other timings describe another model, to which the profile's limits do not apply.
    has_own_times = not given.keys() & {"alpha_s", "beta_s"}
    if has_own_times and profile.sustained:
        settings["sustained_rps"] = MEASURED_SHARE * profile.sustained.requests_per_s
        settings["gap_share"] = (1 + (profile.gap_share or 0)) / MEASURED_SHARE - 1
        settings["gap_s"] = (profile.gap_s or 0) / MEASURED_SHARE
    elif has_own_times and _is_idle_table(profile):
        settings["gap_share"] = 1 / IDLE_TABLE_SHARE - 1
    server = ServerModel(**settings)
    if profile.uses_table and has_own_times:
        line = line_for_policy(profile, server.max_batch)
        times_s = batch_times_s(profile, server.max_batch)
        server = replace(server, alpha_s=line.alpha_s, beta_s=line.beta_s, batch_times_s=times_s)
    if server.batch_times_s == () and server.alpha_s + server.beta_s < 1e-6:
        raise InputError("alpha and beta must add up to at least 1us: a batch of b takes alpha x b + beta")
    if "preferred_batches" not in given:
        server = replace(server, preferred_batches=tuple(b for b in server.preferred_batches if b <= server.max_batch))
    return server


def _is_idle_table(profile: BatchProfile) -> bool:
    """A line with no table, or a table with gaps, is the user's own description of the server."""
    has_gaps = profile.gap_s is not None or profile.gap_share is not None
    return bool(profile.table) and not (profile.under_load or profile.sustained or has_gaps)


def throughput_notes(profile: BatchProfile, server: ServerModel) -> list[str]:
    """What to tell the user of the limits that `server_of` has set."""
    if server.gap_share and _is_idle_table(profile):
        return [_UPPER_BOUND.format(_NO_GAPS, f"{IDLE_TABLE_SHARE:.0%} of it")]
    if not profile.sustained or server.sustained_rps == math.inf:
        return []
    note = _SUSTAINED.format(format_rate(profile.sustained.requests_per_s))
    measured = profile.batching
    if server.max_batch > (measured.max_batch_size or 1) or server.instances > (measured.instances or 1):
        note += " Larger batches or more instances may serve more: profile the server again with those settings."
    return [note]


def patch_of(profile: BatchProfile) -> tuple[dict[str, str | int], list[str]]:
    """The `spec.profile` that a plan from this profile would write, and what to tell the user of it."""
    # A plan needs the largest batch. A policy does not, so the largest that was measured stands in for it.
    measured = math.ceil(profile.table[-1].batch_size) if profile.table else 1
    server = server_of(profile, max_batch=profile.batching.max_batch_size or measured)
    return policy_profile(profile.batching, server), notes_of(as_line(profile)) + throughput_notes(profile, server)


def engine_within(
    engine: EngineModel, sustained: SustainedTokens | None, *, under_load: bool
) -> tuple[EngineModel, list[str]]:
    """The engine, held to what its profile has shown, and what to tell the user of that."""
    if sustained is None:
        if under_load:
            return engine, []
        note = _UPPER_BOUND.format(_NO_LOAD, f"{IDLE_TABLE_SHARE:.0%} of its speed for each token")
        return _at_share(engine, IDLE_TABLE_SHARE), [note]
    # A real engine is limited by how many requests it runs at once. Such a limit leaves lighter loads as measured.
    rates = _steady_rates(engine, sustained)
    if (too_fast := np.flatnonzero(rates > sustained.requests_per_s)).size:
        engine = replace(engine, max_running=max(1, int(too_fast[0])))
    if (factor := float(rates[0]) / sustained.requests_per_s) > 1:
        engine = replace(engine, timings=Timings(*(_slower(curve, factor, 0.0) for curve in engine.timings)))
    sizes = f"{sustained.prompt_tokens:,.0f} prompt and {sustained.output_tokens:,.0f} output tokens"
    note = _SUSTAINED.format(f"{format_rate(sustained.requests_per_s)} of {sizes}")
    return _at_share(engine, MEASURED_SHARE), [f"{note} A replica runs up to {engine.max_running} requests at once."]


def _at_share(engine: EngineModel, share: float) -> EngineModel:
    """With this share of its speed for each token. A step's fixed time does not change with the load, and stays."""
    return replace(engine, timings=Timings(*(_slower(curve, 1 / share, curve.times_s[0]) for curve in engine.timings)))


def _steady_rates(engine: EngineModel, sizes: SustainedTokens) -> Floats:
    """The requests a second that are served with 1, 2 and so on running at once, as far as a step has room."""
    running = np.arange(1.0, engine.max_running + 1)
    prefill, decode = engine.timings
    # In each step, this many requests end and as many start. Prompts share the step's fixed time with the decoding.
    started = running / sizes.output_tokens
    prompt_tokens = np.maximum(started, 1) * sizes.prompt_tokens
    prefill_s = np.minimum(started, 1) * (prefill.at(prompt_tokens) - prefill.at(np.zeros(1)))
    has_room = (running == 1) | (running + started * sizes.prompt_tokens <= engine.step_tokens)
    rates: Floats = (started / (decode.at(running) + prefill_s))[has_room]
    return rates


def _slower(curve: Curve, factor: float, fixed_s: float) -> Curve:
    return Curve(curve.sizes, tuple(max(time_s, fixed_s + factor * (time_s - fixed_s)) for time_s in curve.times_s))


def line_for_policy(profile: BatchProfile, max_batch: int) -> BatchProfile:
    """A policy takes no table. The line's notes say how far off it is."""
    return as_line(profile.model_copy(update={"batching": Batching(max_batch_size=max_batch)}))


def settings_of(batching: Batching) -> dict[str, Any]:
    """The settings that are known, as ServerModel's fields."""
    settings = {
        "max_batch": batching.max_batch_size,
        "instances": batching.instances,
        "max_queue_delay_s": batching.max_queue_delay_s,
        "preferred_batches": batching.preferred_batch_sizes or None,
        "max_queue_size": batching.max_queue_size,
        "timeout_s": batching.queue_timeout_s or None,
    }
    return {name: value for name, value in settings.items() if value is not None}
