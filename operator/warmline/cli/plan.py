"""`warmline plan`. Everything heavy is imported once the flags have been checked."""

import atexit
import gc
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from warmline.cli.flag_groups import flag_groups
from warmline.cli.options import (
    ClusterOptions,
    EngineOptions,
    JsonFlag,
    PriceFlag,
    ProfileFlag,
    ReplicaOptions,
    ReportFlag,
    TraceOptions,
    TritonOptions,
    option,
    values_and_given,
)
from warmline.cli.output import FAULT, check_outputs, files_of, say, show, write_output
from warmline.cli.replay import simulating
from warmline.cli.servers import VerifyFlags, verify_target
from warmline.tools.values import require_extra


@dataclass(frozen=True)
class CommonOptions:
    profile: ProfileFlag = None
    slo: Annotated[str | None, option("--slo", "DURATION", "The longest that a request may take, as in 200ms.")] = None
    percentile: Annotated[float, option("--percentile", "PERCENT", "The share of requests that must be in time.")] = 99
    rate: Annotated[float | None, option("--rate", "RATE", "The load, in requests a second.")] = None
    trace: Annotated[Path | None, option("--trace", "FILE", "The load as recorded traffic, as for replay.")] = None
    cold_start: Annotated[
        str | None,
        option("--cold-start", "DURATION", "From a pod's creation to Ready. With --trace, plans autoscaling."),
    ] = None
    price: PriceFlag = None
    save_policy: Annotated[
        Path | None, option("--save-policy", "OUT.yaml", "Write the policy, ready for kubectl apply.")
    ] = None
    report: ReportFlag = None
    as_json: JsonFlag = False


@dataclass(frozen=True)
class TokenOptions:
    """A language model."""

    ttft: Annotated[str | None, option("--ttft", "DURATION", "The longest time to first token.")] = None
    tpot: Annotated[str | None, option("--tpot", "DURATION", "The longest mean time per output token.")] = None
    prompt_tokens: Annotated[int | None, option("--prompt-tokens", "N", "Each prompt's size, without a trace.")] = None
    output_tokens: Annotated[int | None, option("--output-tokens", "N", "Each answer's size, without a trace.")] = None
    layout_kv_cache: Annotated[
        list[str] | None,
        option("--layout-kv-cache", "LAYOUT=N", "--kv-cache-tokens for one layout, or for several with *. Repeatable."),
    ] = None
    layout_price: Annotated[
        list[str] | None, option("--layout-price", "LAYOUT=PRICE", "--price for some layouts, as in '*/h100*=4.5'.")
    ] = None
    server_type: Annotated[
        str, option("--server-type", "TYPE", "The policy's server.type: any that runs a language model.")
    ] = "vllm"


@dataclass(frozen=True)
class QuestionOptions:
    """Other kinds of plan, and names in the policy."""

    advise_batching: Annotated[
        bool, option("--advise-batching", None, "Search Triton's batching settings, and print config.pbtxt lines.")
    ] = False
    pipeline: Annotated[
        Path | None, option("--pipeline", "FILE", "Plan all the models that this file lists, end to end.")
    ] = None
    name: Annotated[
        str | None, option("--name", "NAME", "The Deployment that the policy scales. By default the model's name.")
    ] = None
    model: Annotated[
        str | None, option("--model", "NAME", "The model that the policy names. By default the profile's, or --name.")
    ] = None


@dataclass(frozen=True)
class RateOptions:
    """A fixed rate: how requests arrive, and work outside the GPU."""

    sources: Annotated[int | None, option("--sources", "N", "The load as cameras or streams, with --fps.")] = None
    fps: Annotated[float | None, option("--fps", "RATE", "The frames a second of each source.")] = None
    burst: Annotated[int, option("--burst", "N", "Requests reach a replica in groups of this many.")] = 1
    in_step: Annotated[bool, option("--in-step", None, "All --sources send their frames at one instant.")] = False
    preprocess: Annotated[
        str | None,
        option("--preprocess", "DURATION", "A request's CPU time outside the GPU. By default the profile's."),
    ] = None
    cpu_cores: Annotated[int | None, option("--cpu-cores", "N", "The cores that a replica has for that work.")] = None
    total_cpu_cores: Annotated[
        int | None, option("--total-cpu-cores", "N", "The cores that all replicas have together.")
    ] = None
    serial_time: Annotated[
        str | None, option("--serial-time", "DURATION", "A stage that all requests pass one at a time.")
    ] = None


@flag_groups
def plan(
    common: CommonOptions,
    tokens: TokenOptions,
    question: QuestionOptions,
    verifying: VerifyFlags,
    fixed_rate: RateOptions,
    replica: ReplicaOptions,
    triton: TritonOptions,
    engine: EngineOptions,
    cluster: ClusterOptions,
    trace_file: TraceOptions,
) -> None:
    """Size a fleet for a load and an SLO, with no cluster. Exits 1 if no fleet holds the SLO.

    \b
    warmline plan --profile resnet.json --slo 200ms --rate 1600
    warmline plan --profile resnet.json --slo 200ms --trace day.csv --cold-start 5m
    warmline plan --pipeline stages.yaml --slo 250ms --rate 2000
    warmline plan --profile steps.csv --ttft 1s --tpot 55ms --trace requests.csv
    """
    require_extra("sim", "plan")
    # Importing and compiling make many lasting objects, and looking for garbage among them takes a fifth of a plan.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)

    from warmline.tools.plan.flags import PlanFlags

    groups = (common, tokens, question, verifying, fixed_rate, replica, triton, engine, cluster, trace_file)
    flags = PlanFlags.check(*values_and_given(*groups))
    check_outputs({"--save-policy": common.save_policy, "--report": common.report}, flags.inputs | files_of(verifying))
    verification = verify_target(verifying, question.model)

    from warmline.tools.plan.policy import as_yaml
    from warmline.tools.plan.run import run_plan

    with simulating() as on_progress:
        answer = run_plan(flags, on_progress, verification)
    show(answer, common.as_json, common.report)
    if common.save_policy and answer.policies:
        write_output(common.save_policy, as_yaml(answer.policies))
    elif common.save_policy:
        say(f"{common.save_policy} was not written, as no policy holds the SLO")
    if not answer.holds:
        raise typer.Exit(FAULT)
