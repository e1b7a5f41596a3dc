"""The replica that `warmline replay` simulates, from the flags that go with the policy's kind of server."""

from collections.abc import Mapping

from warmline.cli.replay_flags import ReplayFlags
from warmline.sim.llm.model import EngineModel, Timings
from warmline.sim.llm.profile import read_profile
from warmline.sim.server import ServerModel
from warmline.sim.traces import InputError


def triton_server(flags: ReplayFlags) -> ServerModel:
    _refuse_given(
        _linear_timings(flags)
        | _profile_options(flags)
        | {
            "--profile": flags.profile is not None,
            "--kv-cache-tokens": flags.kv_cache_tokens is not None,
            "--max-num-batched-tokens": flags.max_num_batched_tokens != 2048,
            "--max-num-seqs": flags.max_num_seqs != 256,
            "--prompt-column": flags.trace_options.prompt_column is not None,
            "--output-column": flags.trace_options.output_column is not None,
        },
        "for a language model, and the policy's server.type is triton",
    )
    if flags.alpha_s is None or flags.beta_s is None or flags.max_batch is None:
        missing = ", ".join(flag for flag, is_given in _batch_timings(flags).items() if not is_given)
        raise InputError(f"give {missing}: a Triton replica's batch of b takes alpha x b + beta, up to a largest batch")
    return ServerModel(
        flags.alpha_s,
        flags.beta_s,
        flags.max_batch,
        instances=flags.instances,
        preferred_batches=tuple(flags.preferred_batch_size or ()),
        max_queue_delay_s=flags.max_queue_delay_s,
        max_queue_size=flags.max_queue_size,
        timeout_s=flags.timeout_s or 30.0,
        summaries=flags.summaries,
        gpus=flags.gpus_per_replica or 1.0,
    )


def engine(flags: ReplayFlags, server_type: str) -> tuple[EngineModel, list[str]]:
    """With what the user should be told of it."""
    _refuse_given(
        _batch_timings(flags)
        | {
            "--instances": flags.instances != 1,
            "--max-queue-delay": flags.max_queue_delay_s > 0,
            "--preferred-batch-size": bool(flags.preferred_batch_size),
            "--max-queue-size": flags.max_queue_size > 0,
            "--summaries": flags.summaries,
            "--values": flags.trace_options.values not in (None, "none"),
            "--value-column": bool(flags.trace_options.value_columns),
            "--gaps": flags.trace_options.gaps != "refuse",
            "--zero-is-gap": flags.trace_options.zero_is_gap,
        },
        f"for server.type triton, and the policy's is {server_type}",
    )
    timings, gpus, notes = _timings(flags)
    if flags.kv_cache_tokens is None:
        raise InputError("give --kv-cache-tokens: vLLM logs it as it starts, as its GPU KV cache size")
    model = EngineModel(
        timings,
        flags.kv_cache_tokens,
        flags.max_num_batched_tokens,
        flags.max_num_seqs,
        timeout_s=flags.timeout_s or 300.0,
        gpus=flags.gpus_per_replica or gpus or 1.0,
    )
    return model, notes


def _timings(flags: ReplayFlags) -> tuple[Timings, float | None, list[str]]:
    if flags.profile is None:
        _refuse_given(_profile_options(flags), "for use with --profile")
        if flags.step_time_s is None or flags.prefill_token_time_s is None or flags.decode_token_time_s is None:
            raise InputError(f"give a language model's speed: --profile, or all of {', '.join(_linear_timings(flags))}")
        return Timings.linear(flags.step_time_s, flags.prefill_token_time_s, flags.decode_token_time_s), None, []
    _refuse_given(_linear_timings(flags), "for use without --profile")
    profile = read_profile(flags.profile, flags.profile_layout, flags.trace_options.decimal)
    if flags.profile_timings == "table":
        return profile.interpolated(), profile.gpus, []
    timings = profile.fitted()
    note = (
        f"The fitted lines are off the profile by {profile.prefill.errors(timings.prefill).mean():.1%} for prefill "
        f"and {profile.decode.errors(timings.decode).mean():.1%} for decode, on average. "
        "--profile-timings table follows it exactly."
    )
    return timings, profile.gpus, [note]


def _batch_timings(flags: ReplayFlags) -> dict[str, bool]:
    return _given({"--alpha": flags.alpha_s, "--beta": flags.beta_s, "--max-batch": flags.max_batch})


def _linear_timings(flags: ReplayFlags) -> dict[str, bool]:
    return _given(
        {
            "--step-time": flags.step_time_s,
            "--prefill-token-time": flags.prefill_token_time_s,
            "--decode-token-time": flags.decode_token_time_s,
        }
    )


def _profile_options(flags: ReplayFlags) -> dict[str, bool]:
    return _given({"--profile-layout": flags.profile_layout, "--profile-timings": flags.profile_timings})


def _given(values: Mapping[str, object]) -> dict[str, bool]:
    return {flag: value is not None for flag, value in values.items()}


def _refuse_given(are_given: Mapping[str, bool], purpose: str) -> None:
    if given := [flag for flag, is_given in are_given.items() if is_given]:
        raise InputError("\n".join(f"{flag}: this is {purpose}; leave it out" for flag in given))
