"""`warmline profile`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from warmline.cli.cluster import ClusterFlags, namespace_of, target_of, try_workload
from warmline.cli.flag_groups import flag_groups
from warmline.cli.options import StepFlag, given_in, option
from warmline.cli.output import check_outputs, files_of, progress_line, say, show, write_output
from warmline.cli.prometheus import PrometheusFlags, open_prometheus
from warmline.cli.servers import TritonFlags, find_target
from warmline.errors import InputError, quote
from warmline.tools.values import duration_s

if TYPE_CHECKING:
    from warmline.tools.profile.format import Batching, BatchProfile, Profile
    from warmline.tools.profile.sources import Settings

_MAX_SIZES = 64
_LONGEST_HISTORY_S = 90 * 86_400


@dataclass(frozen=True)
class OutputFlags:
    output_file: Annotated[Path | None, option("--save-profile", "FILE", "Also store the profile here, as JSON.")] = (
        None
    )
    as_json: Annotated[bool, option("--json", None, "Print the profile as it is stored.")] = False
    as_patch: Annotated[
        bool, option("--patch", None, "Print a policy's profile, for kubectl patch ias NAME --type merge.")
    ] = False


@dataclass(frozen=True)
class ServerFlags:
    """The model and its batching, in place of what the source says."""

    model: Annotated[str | None, option("--model", "NAME", "Which of the source's models, or what to call it.")] = None
    hardware: Annotated[str | None, option("--hardware", "NAME", "What it was measured on, for the record.")] = None
    model_config_file: Annotated[
        Path | None, option("--model-config", "FILE", "A config.pbtxt to take the batching settings from.")
    ] = None
    max_batch: Annotated[int | None, option("--max-batch", "N", "The most items in a batch.")] = None
    instances: Annotated[int | None, option("--instances", "N", "How many batches a replica runs at once.")] = None
    max_queue_delay: Annotated[
        str | None, option("--max-queue-delay", "DURATION", "How long the batcher waits for a batch to fill.")
    ] = None


@dataclass(frozen=True)
class FileFlags:
    """Reading files."""

    where: Annotated[list[str] | None, option("--where", "COLUMN=VALUE", "Keep only these rows. Repeatable.")] = None
    batch_column: Annotated[str | None, option("--batch-column", "COLUMN", "A plain table's batch size.")] = None
    latency_column: Annotated[str | None, option("--latency-column", "COLUMN", "A plain table's latency.")] = None
    latency_unit: Annotated[
        Literal["ns", "us", "ms", "s"] | None, option("--latency-unit", None, "Its unit, if the table has none.")
    ] = None
    client_batch_size: Annotated[
        int | None, option("--client-batch-size", "N", "perf_analyzer's -b. By default it is worked out.")
    ] = None
    decimal: Annotated[
        Literal["point", "comma"] | None, option("--decimal", None, "The decimal mark, for numbers such as 1,234.")
    ] = None


@dataclass(frozen=True)
class HistoryFlags:
    """Reading a workload's history."""

    since: Annotated[
        str | None, option("--since", "DURATION", "Read this much of the workload's history from Prometheus, as in 6h.")
    ] = None
    steps: StepFlag = None


@dataclass(frozen=True)
class LiveFlags:
    """Measuring a live server."""

    max_duration: Annotated[
        str | None, option("--max-duration", "DURATION", "How long to send requests. By default 2m.")
    ] = None
    max_rate: Annotated[
        float | None, option("--max-rate", "RATE", "Never send more requests a second than this. By default 5000.")
    ] = None
    idle: Annotated[bool, option("--idle", None, "Triton: send only one batch at a time, and no load.")] = False
    batch_sizes: Annotated[
        str | None,
        option("--batch-sizes", "1,4,16", "Triton: the batches to time before the load. By default 1,2,4..."),
    ] = None
    repeats: Annotated[
        int | None, option("--repeats", "N", "Triton: how often to time each of those. By default 20.")
    ] = None
    prompt_tokens: Annotated[
        int | None, option("--prompt-tokens", "N", "Language model: the size of each prompt. By default 512.")
    ] = None
    output_tokens: Annotated[
        int | None, option("--output-tokens", "N", "Language model: the size of each answer. By default 128.")
    ] = None


@flag_groups
def profile(
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="SOURCE", help="A server's address, deployment/NAME, or files of one model's runs."),
    ] = None,
    *,
    output: OutputFlags,
    server: ServerFlags,
    live: LiveFlags,
    triton: TritonFlags,
    files: FileFlags,
    history: HistoryFlags,
    cluster: ClusterFlags,
    prometheus: PrometheusFlags,
) -> None:
    """Measure or read how fast one replica is, for plan, replay and a policy. A live server is sent real load.

    \b
    warmline profile http://localhost:8000 --model resnet --save-profile resnet.json
    warmline profile http://localhost:8000/v1 --prompt-tokens 1000 --output-tokens 200
    warmline profile deployment/resnet --since 6h
    warmline profile perf_analyzer.csv --model-config config.pbtxt
    warmline profile resnet.json --patch
    """
    from warmline.tools.profile.sources import kind_of, read_settings, split_config

    if output.as_json and output.as_patch:
        raise InputError("give --json or --patch, not both; --save-profile stores the profile beside either")
    sources, config = split_config(sources or [], server.model_config_file)
    inputs = [*map(Path, sources), *([config, config / "config.pbtxt"] if config else [])]
    taken = {f"the input {path}": path for path in inputs} | files_of(triton, cluster, prometheus)
    check_outputs({"--save-profile": output.output_file}, taken)
    settings = read_settings(
        config, server.model, server.hardware, server.max_batch, server.instances, server.max_queue_delay
    )

    kind = kind_of(sources, is_history=history.since is not None)
    for purpose, groups, kinds in (
        ("a file of timings", [files], ["files"]),
        ("a workload's history, with --since", [history, prometheus], ["history"]),
        ("a workload, as in deployment/NAME", [cluster], ["history", "live"]),
        ("measuring a live server, without --since", [live, triton], ["live"]),
    ):
        if kind not in kinds:
            _refuse(_given(*groups), purpose)
    for_batches = [flag for flag in _given(server) if flag != "--model"] + ["--patch"] * output.as_patch
    if kind == "config":
        _refuse(["--hardware"] * bool(server.hardware), "a file of timings")
        _print_settings(settings, output)
        return
    if kind == "files":
        found = _from_files(sources, files, settings)
    elif kind == "history":
        found = _from_history(sources[0], history, settings, cluster, prometheus)
    else:
        given = [*_given(live, triton), *for_batches, *["--model-config"] * bool(config)]
        found = _from_server(sources[0], server.model, live, triton, cluster, given)
    if found.kind == "tokens":
        _refuse(for_batches or [str(config)] * bool(config), "a profile of batches, and not for a language model's")
    _print_profile(settings.applied_to(found), output)


def _from_files(sources: list[str], flags: FileFlags, settings: "Settings") -> "Profile":
    from warmline.tools.profile.format import MAX_BATCH
    from warmline.tools.profile.read import ReadOptions, read_profiles
    from warmline.tools.profile.sources import within

    pairs = [condition.partition("=") for condition in flags.where or ()]
    if wrong := [name for name, sign, _ in pairs if not name or not sign]:
        raise InputError(f"--where: {quote(wrong[0])} is not COLUMN=VALUE")
    options = ReadOptions(
        decimal=flags.decimal,
        where=tuple((name.strip(), value.strip()) for name, _, value in pairs),
        model=settings.model,
        batch_column=flags.batch_column,
        latency_column=flags.latency_column,
        latency_unit=flags.latency_unit,
        client_batch_size=within("--client-batch-size", flags.client_batch_size, MAX_BATCH),
        instances=settings.batching.instances,
    )
    return read_profiles([Path(source) for source in sources], options)


def _from_history(
    workload: str, flags: HistoryFlags, settings: "Settings", cluster: ClusterFlags, prometheus: PrometheusFlags
) -> "Profile":
    from warmline.prometheus.history.names import generated_names
    from warmline.tools.profile.history.build import profile_from_history
    from warmline.tools.window import length_of

    target, length_s = target_of(workload), length_of("--since", flags.since or "", _LONGEST_HISTORY_S)
    namespace = namespace_of(cluster)
    return profile_from_history(
        open_prometheus(prometheus, cluster, namespace),
        namespace,
        target,
        # Most of the pods may be gone, and the workload too, so the cluster is asked only where names do not tell.
        "" if generated_names(target) else try_workload(cluster, namespace, target),
        length_s=length_s,
        model=settings.model,
        steps=flags.steps or [],
        batching=settings.batching,
    )


def _from_server(
    source: str, model: str | None, flags: LiveFlags, triton: TritonFlags, cluster: ClusterFlags, given: list[str]
) -> "Profile":
    from warmline.tools.profile.live.measure import measure_profile
    from warmline.tools.profile.live.ramp import LiveOptions
    from warmline.tools.profile.sources import within

    usual = LiveOptions()
    sizes = [] if flags.batch_sizes is None else flags.batch_sizes.replace(",", " ").split() or [""]
    if len(sizes) > _MAX_SIZES or not all(each.isdecimal() and len(each) < 6 and int(each) for each in sizes):
        raise InputError(
            f"--batch-sizes: {quote(flags.batch_sizes)} is not a list of up to {_MAX_SIZES} sizes, such as 1,4,16"
        )
    if flags.max_rate is not None and not 0.01 <= flags.max_rate <= usual.max_rate_rps:
        raise InputError(f"--max-rate: must be from 0.01 to {usual.max_rate_rps:,.0f}")
    _refuse(["--max-rate"] * bool(flags.idle and flags.max_rate), "the load, which --idle leaves out")
    with progress_line() as progress:
        options = LiveOptions(
            max_duration_s=duration_s("--max-duration", flags.max_duration or "2m", "1s", "1h"),
            max_rate_rps=flags.max_rate or usual.max_rate_rps,
            batch_sizes=[int(each) for each in sizes],
            repeats=within("--repeats", flags.repeats, 1000) or usual.repeats,
            is_idle=flags.idle,
            prompt_tokens=within("--prompt-tokens", flags.prompt_tokens, 1_000_000) or usual.prompt_tokens,
            output_tokens=within("--output-tokens", flags.output_tokens, 100_000, least=2) or usual.output_tokens,
            say=say,
            progress=progress,
        )
        return measure_profile(find_target(source, model, triton, cluster), options, given)


def _print_profile(found: "Profile", output: OutputFlags) -> None:
    from warmline.tools.profile.policy import as_line
    from warmline.tools.profile.stored import profile_json
    from warmline.tools.profile.text import describe, notes_of

    # What took long to measure is stored before anything else can fail.
    if output.output_file:
        write_output(output.output_file, profile_json(found) + "\n")
    if output.as_patch and found.kind == "batch":
        _print_patch(line := as_line(found), notes_of(line))
    elif output.as_json:
        typer.echo(profile_json(found))
    else:
        show(describe(found))


def _print_settings(settings: "Settings", output: OutputFlags) -> None:
    """A config.pbtxt alone is enough for a policy, as the operator fits the rest."""
    from warmline.tools.profile.policy import policy_profile
    from warmline.tools.profile.text import LACKS_TIMINGS, describe_settings

    if output.as_json or output.output_file:
        raise InputError(f"{settings.config}: {LACKS_TIMINGS}")
    if not output.as_patch:
        show(describe_settings(settings))
    elif policy_profile(settings.batching):
        _print_patch(settings.batching, settings.notes)
    else:
        raise InputError(f"{settings.config}: {settings.notes[-1]}")


def _print_patch(found: "BatchProfile | Batching", notes: list[str]) -> None:
    from warmline.tools.profile.policy import policy_profile

    patch = {"spec": {"profile": policy_profile(found)}}
    for note in notes:
        say(f"Note: {note}")
    typer.echo(json.dumps(patch))


def _given(*groups: object) -> list[str]:
    return [flag for group in groups for flag in given_in(vars(group), type(group))]


def _refuse(flags: list[str], purpose: str) -> None:
    if flags:
        raise InputError("\n".join(f"{flag}: this is for {purpose}; leave it out" for flag in flags))
