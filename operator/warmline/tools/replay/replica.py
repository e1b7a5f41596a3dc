"""The replica that `replay` and `plan` simulate, from a profile and the flags that override it."""

from typing import Any, Literal, NamedTuple

import numpy as np

from warmline.errors import InputError
from warmline.sim.llm.model import EngineModel, Timings
from warmline.sim.server import ServerModel
from warmline.sim.trace import Floats, Sizes
from warmline.tools.profile.batching import configured
from warmline.tools.profile.engine import EngineProfile, Measured, choose_layout
from warmline.tools.profile.fit import extrapolation_note
from warmline.tools.profile.format import Batching, BatchProfile, Layout, Profile, TokenProfile
from warmline.tools.profile.read import ReadOptions, read_profiles
from warmline.tools.profile.replica import engine_within, server_of, throughput_notes
from warmline.tools.replay.flags import RATE_TRACE_FLAGS, TOKEN_TRACE_FLAGS, EngineFlags, SharedFlags, TritonFlags

LINEAR_TIMINGS = ("--step-time", "--prefill-token-time", "--decode-token-time")
_QUEUE_POLICY = (
    "With a queue timeout or a queue limit, Triton often leaves a free instance idle until the next request arrives. "
    "That makes requests late even at a low load, so it can raise the count a lot, and more replicas can do worse. "
    "To see what it costs, run this again without that setting."
)


class Replica(NamedTuple):
    server: ServerModel
    # None where the flags alone describe it.
    profile: BatchProfile | None
    # What the user should be told of it.
    notes: list[str]

    @property
    def cpu_s(self) -> float:
        """A request's time outside the GPU."""
        return (self.profile.preprocess_s or 0.0) + (self.profile.postprocess_s or 0.0) if self.profile else 0.0


def profile_in(flags: SharedFlags, kind: Literal["batch", "tokens"] | None = None) -> Profile | None:
    if not flags.profile:
        return None
    batching = configured(flags.model_config)[0]
    instances = flags.instances or (batching.instances if batching else None)
    return read_profiles(flags.profile, ReadOptions(decimal=flags.decimal, kind=kind, instances=instances))


def triton_replica(flags: SharedFlags, why: str, profile: Profile | None = None) -> Replica:
    """`why` tells the user who gave a language model's flag why this is Triton. `profile` saves reading it again."""
    flags.refuse(f"for a language model, and {why}", EngineFlags, *TOKEN_TRACE_FLAGS)
    profile = profile or profile_in(flags, "batch")
    if isinstance(profile, TokenProfile):
        raise InputError(f"{flags.profile_name}: this profile is for a language model, and {why}")
    batching, notes = configured(flags.model_config, has_instances=bool(flags.instances))
    described = profile or _from_flags(flags, batching)
    if batching:
        described = described.model_copy(update={"batching": batching})
    if described.uses_table and (flags.alpha_s is None) != (flags.beta_s is None):
        raise InputError("give both --alpha and --beta, or neither: this profile is a table, with no line to change")
    overrides = _overrides(flags)
    if described.table and not (flags.max_batch or described.batching.max_batch_size):
        overrides["max_batch"] = largest = round(described.table[-1].batch_size)
        notes.append(
            f"The largest batch is taken to be {largest}, the largest measured. --max-batch or --model-config sets it."
        )
    server = server_of(described, **overrides)
    if not all(1 <= size <= server.max_batch for size in server.preferred_batches):
        raise InputError(f"--preferred-batch-size: must be from 1 to the largest batch, which is {server.max_batch}")
    if flags.alpha_s is None or flags.beta_s is None:
        notes = [*described.notes, *notes, *filter(None, [extrapolation_note(described, server.max_batch)])]
    notes += throughput_notes(profile, server) if profile else []
    notes += [_QUEUE_POLICY] * server.has_queue_policy
    return Replica(server, profile, list(dict.fromkeys(notes)))


def _from_flags(flags: SharedFlags, batching: Batching | None) -> BatchProfile:
    if flags.alpha_s is None or flags.beta_s is None or not (flags.max_batch or batching):
        needed = {"--alpha": flags.alpha_s, "--beta": flags.beta_s, "--max-batch": flags.max_batch or batching}
        missing = ", ".join(flag for flag, value in needed.items() if value is None)
        raise InputError(
            f"give {missing}, or --profile: a Triton replica's batch of b takes alpha x b + beta, up to a largest batch"
        )
    return BatchProfile(source="flags", alpha_s=flags.alpha_s, beta_s=flags.beta_s)


def _overrides(flags: SharedFlags) -> dict[str, Any]:
    return {
        "alpha_s": flags.alpha_s,
        "beta_s": flags.beta_s,
        "max_batch": flags.max_batch,
        "instances": flags.instances,
        "preferred_batches": tuple(flags.preferred_batch_size or ()) or None,
        "max_queue_delay_s": flags.max_queue_delay_s,
        "max_queue_size": flags.max_queue_size,
        "timeout_s": flags.timeout_s,
        "summaries": flags.summaries,
        "gpus": flags.gpus_per_replica,
        "service_spread": flags.service_spread,
        "concurrent_slowdown": flags.concurrent_slowdown,
    }


def engine(flags: SharedFlags, why: str) -> tuple[EngineModel, list[str]]:
    """With what the user should be told of it. `why` is as for `triton_replica`."""
    refuse_tritons_flags(flags, why)
    if not flags.profile:
        flags.refuse("for use with --profile", "--profile-layout", "--profile-timings")
        if flags.step_time_s is None or flags.prefill_token_time_s is None or flags.decode_token_time_s is None:
            raise InputError(f"give a language model's speed: --profile, or all of {', '.join(LINEAR_TIMINGS)}")
        timings = Timings.linear(flags.step_time_s, flags.prefill_token_time_s, flags.decode_token_time_s)
        return _engine_with(flags, timings, None), []
    profile = token_profile(flags)
    layout = choose_layout(profile, flags.profile_layout, flags.profile_name)
    model, notes = engine_of(flags, profile, layout)
    return model, [*profile.notes, *notes, *fit_notes(flags, layout)]


def token_profile(flags: SharedFlags, profile: Profile | None = None) -> TokenProfile:
    """`profile` saves reading it again."""
    flags.refuse("for use without --profile", *LINEAR_TIMINGS)
    if not isinstance(profile := profile or profile_in(flags, "tokens"), TokenProfile):
        raise InputError(f"{flags.profile_name}: this profile is of batches, and a language model needs one of steps")
    return profile


def fit_notes(flags: SharedFlags, layout: Layout, most_running: int = 0) -> list[str]:
    prefill, decode, notes = Measured.of(layout.prefill), Measured.of(layout.decode), []
    timings = f"timings of {layout.name}" if layout.name else "timings"
    if flags.profile_timings != "table":
        notes.append(
            f"The fitted {timings} are off the profile by {prefill.errors(prefill.line()).mean():.1%} for prefill and "
            f"{decode.errors(decode.line()).mean():.1%} for decode. --profile-timings table follows it exactly."
        )
    if most_running > (largest := round(decode.sizes.max())):
        notes.append(f"The {timings} are extrapolated from {largest:,} running requests to {most_running:,}.")
    return notes


def idle_times_s(model: EngineModel, sizes: Sizes) -> Floats:
    """Each request's times with a replica to itself: a row for each of the Objectives."""
    whole_steps, rest = np.divmod(sizes.prompts - 1, model.step_tokens)
    first_s = whole_steps * model.timings.prefill.at(np.array([float(model.step_tokens)]))
    first_s += model.timings.prefill.at(rest + 1.0)
    token_s = model.timings.decode.at(np.ones(1))[0]
    return np.array([first_s, token_s * (sizes.outputs > 1), first_s + token_s * (sizes.outputs - 1)])


def engine_of(flags: SharedFlags, profile: TokenProfile, layout: Layout) -> tuple[EngineModel, list[str]]:
    """With what the user should be told of its throughput. The profile's own notes are left to the caller."""
    measured = EngineProfile.of(layout)
    timings = measured.interpolated() if flags.profile_timings == "table" else measured.fitted()
    return engine_within(_engine_with(flags, timings, measured.gpus), layout.sustained, under_load=profile.under_load)


def refuse_tritons_flags(flags: SharedFlags, why: str) -> None:
    values = ["--values"] * (flags.values != "none")
    flags.refuse(f"for server.type triton, and {why}", TritonFlags, *RATE_TRACE_FLAGS, "--summaries", *values)


def _engine_with(flags: SharedFlags, timings: Timings, gpus: float | None) -> EngineModel:
    if flags.kv_cache_tokens is None:
        raise InputError("give --kv-cache-tokens: vLLM logs it as it starts, as its GPU KV cache size")
    return EngineModel(
        timings,
        flags.kv_cache_tokens,
        flags.max_num_batched_tokens,
        flags.max_num_seqs,
        timeout_s=flags.timeout_s or 300.0,
        gpus=flags.gpus_per_replica or gpus or 1.0,
    )
