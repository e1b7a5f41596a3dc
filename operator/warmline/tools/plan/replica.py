"""A profile as the replica that is simulated."""

from dataclasses import replace
from typing import Any

from warmline.errors import InputError
from warmline.sim.inputs import Inputs
from warmline.sim.server import ServerModel
from warmline.tools.profile.fit import batch_times_s
from warmline.tools.profile.format import Batching, BatchProfile
from warmline.tools.profile.policy import as_line


def server_of(profile: BatchProfile, **overrides: Any) -> ServerModel:
    """`overrides` are ServerModel's fields, and those that are None are left out. A line replaces the table."""
    given = {name: value for name, value in overrides.items() if value is not None}
    timings = {"alpha_s", "beta_s", "service_spread", "gap_s", "concurrent_slowdown"}
    settings = profile.model_dump(include=timings, exclude_none=True)
    if profile.inputs:
        settings["inputs"] = Inputs(**profile.inputs.model_dump())
    settings |= settings_of(profile.batching) | given
    if "max_batch" not in settings:
        raise InputError("the profile does not tell the largest batch; give --max-batch or --model-config")
    server = ServerModel(**settings)
    if profile.uses_table and not given.keys() & {"alpha_s", "beta_s"}:
        line = line_for_policy(profile, server.max_batch)
        times_s = batch_times_s(profile, server.max_batch)
        server = replace(server, alpha_s=line.alpha_s, beta_s=line.beta_s, batch_times_s=times_s)
    if server.batch_times_s == () and server.alpha_s + server.beta_s < 1e-6:
        raise InputError("alpha and beta must add up to at least 1us: a batch of b takes alpha x b + beta")
    if "preferred_batches" not in given:
        server = replace(server, preferred_batches=tuple(b for b in server.preferred_batches if b <= server.max_batch))
    return server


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
