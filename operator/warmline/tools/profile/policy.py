"""A profile as a policy's `spec.profile`."""

from pydantic import ValidationError

from warmline.api import spec
from warmline.errors import InputError
from warmline.sim.server import ServerModel
from warmline.tools.profile.fit import fit_profile
from warmline.tools.profile.format import Batching, BatchProfile


def exact_duration(seconds: float) -> str:
    """To the nanosecond, where format_duration rounds for people."""
    number, unit = (seconds * 1000, "ms") if 0 < seconds < 1 else (seconds, "s")
    return f"{number:.6f}".rstrip("0").removesuffix(".") + unit


def as_line(profile: BatchProfile) -> BatchProfile:
    """A policy takes no table. Where one is used, the line is fitted anew to the batches that the server can form."""
    if not profile.uses_table:
        return profile
    if profile.worst_fit_error is None:
        note = "A policy takes no table, so it takes a smaller batch to be quicker in proportion, which is too hopeful."
        return profile.model_copy(update={"notes": (*profile.notes, *[note] * (profile.table[0].batch_size > 1))})
    most = profile.batching.max_batch_size or profile.table[-1].batch_size
    # With the first size at or past the largest batch, so that nothing is extrapolated.
    count = max(sum(point.batch_size < most for point in profile.table) + 1, 2)
    line = fit_profile(profile.table[:count], source=profile.source)
    worst = max(abs((line.alpha_s * each.batch_size + line.beta_s) / each.latency_s - 1) for each in line.table)
    note = (
        f"A policy takes no table, so this is the line through batches of up to {line.table[-1].batch_size:.5g}. "
        f"It is {worst:.0%} off at worst."
    )
    fields = {"alpha_s": line.alpha_s, "beta_s": line.beta_s, "uses_table": False, "notes": (*profile.notes, note)}
    return profile.model_copy(update=fields)


def policy_profile(batching: Batching, server: ServerModel | None = None) -> dict[str, str | int]:
    """As it is written in the resource, with the times of `server`. What is not known is left out."""
    fields: dict[str, str | int] = {}
    if server:
        # A policy has no slowdown and no time between batches. Both go into the line, with every instance busy.
        stretch = server.busy_stretch * (1 + server.whole_gap_share)
        alpha_s, beta_s = server.alpha_s * stretch, server.beta_s * stretch + server.gap_s
        fields |= {"alpha": exact_duration(alpha_s), "beta": exact_duration(beta_s)}
    if batching.max_batch_size is not None:
        fields["maxBatchSize"] = batching.max_batch_size
    if batching.instances is not None:
        fields["instances"] = batching.instances
    if batching.max_queue_delay_s is not None:
        fields["maxQueueDelay"] = exact_duration(batching.max_queue_delay_s)
    try:
        spec.Profile.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, ("spec.profile", *fault["loc"])))
        raise InputError(
            f"a policy cannot take this profile: {place}: {fault['msg'].removeprefix('Value error, ')}"
        ) from error
    return fields
