"""`warmline profile`: from its flags to a profile, and from that to its output."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import typer

from warmline.cli.cluster import ClusterFlags
from warmline.cli.errors import refuse
from warmline.cli.options import given_in
from warmline.cli.outputs import check_outputs, files_of, write_output
from warmline.cli.profile.flags import FileFlags, HistoryFlags, OutputFlags, ServerFlags
from warmline.cli.profile.live import LiveFlags, profile_live
from warmline.cli.profile.server import Server, server_from, within
from warmline.cli.profile.text import notes_of, profile_text, settings_text
from warmline.cli.prometheus import PrometheusFlags
from warmline.cli.text import printable, printable_block
from warmline.cli.triton import TritonFlags
from warmline.errors import InputError, quote
from warmline.tools.profile.format import MAX_BATCH, Batching, BatchProfile, Profile, TokenProfile
from warmline.tools.profile.policy import as_line, policy_profile
from warmline.tools.profile.read import ReadOptions, read_profiles
from warmline.tools.profile.stored import profile_json
from warmline.wording import listed

_ADDRESS = re.compile(r"\w+://")
_HOST_AND_PORT = re.compile(r"[\w.-]+:\d{2,5}")
_POD = re.compile(r"(?i)(pods?|po)/[^/]*")


@dataclass(frozen=True, slots=True)
class Request:
    sources: list[str]
    output: OutputFlags
    server: ServerFlags
    files: FileFlags
    live: LiveFlags
    triton: TritonFlags
    history: HistoryFlags
    cluster: ClusterFlags
    prometheus: PrometheusFlags


def run_profile(request: Request) -> None:
    try:
        _run(request)
    except InputError as error:
        refuse(*str(error).split("\n"))


def _run(request: Request) -> None:
    output = request.output
    if output.as_json and output.as_patch:
        raise InputError("give --json or --patch, not both; --save-profile stores the profile beside either")
    sources = [source for source in request.sources if not _is_config(source)]
    configs = [Path(source) for source in request.sources if _is_config(source)]
    configs += filter(None, [request.server.model_config_file])
    if len(configs) > 1:
        raise InputError(f"give one config.pbtxt, not both {configs[0]} and {configs[1]}")
    if not sources and not configs:
        raise InputError("give a SOURCE: a file, Triton's address, or deployment/NAME; see warmline profile --help")
    inputs = [*map(Path, sources), *configs, *(each / "config.pbtxt" for each in configs)]
    taken = {f"the input {path}": path for path in inputs}
    check_outputs(
        {"--save-profile": output.output_file}, taken | files_of(request.triton, request.cluster, request.prometheus)
    )
    server = server_from(request.server, next(iter(configs), None))
    if not sources:
        _print_settings(request, configs[0], server)
        return

    profile = _profile(request, sources, server)
    if isinstance(profile, BatchProfile):
        profile = server.applied_to(profile)
    else:
        unused = [flag for flag in _given(request.server) if flag != "--model"] + [str(path) for path in configs]
        _refuse(unused + ["--patch"] * output.as_patch, "a profile of batches, and not for a language model's")
        profile = _of_model(profile, server.model)
    # What took long to measure is stored before anything else can fail.
    if output.output_file:
        write_output(output.output_file, profile_json(profile) + "\n")
    if output.as_patch and isinstance(profile, BatchProfile):
        line = as_line(profile)
        _print_patch(line, notes_of(line))
    else:
        typer.echo(profile_json(profile) if output.as_json else printable_block(profile_text(profile)))


def _profile(request: Request, sources: list[str], server: Server) -> Profile:
    remote = [source for source in sources if _is_remote(source) or request.history.since is not None]
    if not remote:
        _refuse_remote_flags(request)
        return read_profiles([Path(source) for source in sources], _read_options(request.files, server))
    if request.history.since is not None and (_ADDRESS.match(remote[0]) or _exists(remote[0])):
        raise InputError("--since: this is for a workload, as in deployment/NAME; --prometheus-url takes an address")
    if len(sources) > 1:
        raise InputError(f"{remote[0]}: give a server or a workload as the only source")
    _refuse(_given(request.files), "a file")
    if request.history.since is None:
        _refuse(_given(request.history) + request.prometheus.given(), "use with --since")
        return profile_live(sources[0], server.model, request.live, request.triton, request.cluster)
    _refuse(request.live.given() + request.triton.given(), "measuring a running Triton, without --since")
    from warmline.cli.profile.history import profile_from_history

    since, steps = request.history.since, request.history.steps or []
    return profile_from_history(
        sources[0], since, server.model, steps, server.batching, request.cluster, request.prometheus
    )


def _read_options(flags: FileFlags, server: Server) -> ReadOptions:
    pairs = [condition.partition("=") for condition in flags.where or ()]
    if wrong := [name for name, sign, _ in pairs if not name or not sign]:
        raise InputError(f"--where: {quote(wrong[0])} is not COLUMN=VALUE")
    return ReadOptions(
        decimal=flags.decimal,
        owns_decimal=flags.decimal is not None,
        where=tuple((name.strip(), value.strip()) for name, _, value in pairs),
        model=server.model,
        batch_column=flags.batch_column,
        latency_column=flags.latency_column,
        latency_unit=flags.latency_unit,
        client_batch_size=within("--client-batch-size", flags.client_batch_size, MAX_BATCH),
        instances=server.batching.instances,
    )


def _of_model(profile: TokenProfile, model: str | None) -> TokenProfile:
    if model is None:
        return profile
    layouts = tuple(each for each in profile.layouts if (each.model or model).casefold() == model.casefold())
    if not layouts:
        known = listed(sorted({quote(each.model) for each in profile.layouts}))
        raise InputError(f"--model: no layout is of {quote(model)}; choose among {known}")
    return profile.model_copy(update={"model": model, "layouts": layouts})


def _print_settings(request: Request, config: Path, server: Server) -> None:
    """A config.pbtxt alone is enough for a policy, as the operator fits the rest."""
    _refuse_remote_flags(request)
    _refuse(_given(request.files) + ["--hardware"] * bool(server.hardware), "a file of timings")
    lacks = "batching settings, and lacks timings; for a profile, give a file of them or Triton's address too"
    if request.output.as_json or request.output.output_file:
        raise InputError(f"{config}: a config.pbtxt has {lacks}")
    if not request.output.as_patch:
        notes = [*server.notes, f"A config.pbtxt has {lacks}."]
        typer.echo(
            printable_block(settings_text(server.model or server.configured_model, config, server.batching, notes))
        )
    elif policy_profile(server.batching):
        _print_patch(server.batching, server.notes)
    else:
        raise InputError(f"{config}: {server.notes[-1]}")


def _print_patch(profile: BatchProfile | Batching, notes: list[str]) -> None:
    patch = {"spec": {"profile": policy_profile(profile)}}
    for note in notes:
        typer.echo(printable(f"Note: {note}"), err=True)
    typer.echo(json.dumps(patch))


def _is_config(source: str) -> bool:
    return not _ADDRESS.match(source) and (".pbtxt" in Path(source).suffixes or _exists(f"{source}/config.pbtxt"))


def _is_remote(source: str) -> bool:
    if _exists(source):
        return False
    if _HOST_AND_PORT.fullmatch(source):
        raise InputError(
            f"{source}: there is no such file; for Triton's address, write http://{source} or grpc://{source}"
        )
    return bool(_ADDRESS.match(source) or _POD.fullmatch(source)) or _is_workload(source)


def _is_workload(source: str) -> bool:
    from warmline.kube.cluster import parse_workload

    with suppress(ValueError):
        return source.count("/") == 1 and bool(parse_workload(source))
    return False


def _exists(name: str) -> bool:
    with suppress(OSError):
        return Path(name).exists()
    return False


def _refuse_remote_flags(request: Request) -> None:
    _refuse(_given(request.history) + request.prometheus.given(), "a workload's history, with --since")
    _refuse(request.cluster.given(), "a workload, as in deployment/NAME")
    _refuse(request.live.given() + request.triton.given(), "measuring a running Triton")


def _given(flags: FileFlags | HistoryFlags | ServerFlags) -> list[str]:
    return given_in(vars(flags), type(flags))


def _refuse(flags: list[str], purpose: str) -> None:
    if flags:
        raise InputError("\n".join(f"{flag}: this is for {purpose}; leave it out" for flag in flags))
