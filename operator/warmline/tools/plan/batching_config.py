"""Batching settings as lines of a config.pbtxt."""

import math

from warmline.sim.server import ServerModel


def _microseconds(seconds: float) -> int:
    return round(seconds * 1e6)


def config_lines(server: ServerModel) -> str:
    """No `kind` is named, so that Triton uses the GPUs if there are any."""
    batcher = [f"max_queue_delay_microseconds: {_microseconds(server.max_queue_delay_s)}"]
    if server.preferred_batches:
        batcher.append(f"preferred_batch_size: [ {', '.join(map(str, server.preferred_batches))} ]")
    policy = [f"max_queue_size: {server.max_queue_size}"] if server.max_queue_size else []
    if server.timeout_s < math.inf:
        policy += ["timeout_action: REJECT", f"default_timeout_microseconds: {_microseconds(server.timeout_s)}"]
    if policy:
        batcher.append(f"default_queue_policy {{ {' '.join(policy)} }}")
    return "\n".join(
        [
            f"max_batch_size: {server.max_batch}",
            "dynamic_batching {",
            *(f"  {line}" for line in batcher),
            "}",
            f"instance_group [ {{ count: {server.instances} }} ]",
            "",
        ]
    )
