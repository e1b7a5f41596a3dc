"""`warmline profile`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from warmline.cli.cluster import ClusterFlags, namespace_of, target_of, try_workload
from warmline.cli.flag_groups import flag_groups
from warmline.cli.output import check_outputs, files_of, progress_line, say, show, write_output
from warmline.cli.prometheus import PrometheusFlags, open_prometheus
from warmline.cli.servers import find_target
from warmline.errors import InputError
from warmline.tools.flags import refuse_flags
from warmline.tools.profile.flags import FileFlags, HistoryFlags, LiveFlags, ProfileFlags
from warmline.tools.serving.flags import ServerFlags

if TYPE_CHECKING:
    from warmline.tools.profile.format import Profile
    from warmline.tools.profile.sources import Settings

_LONGEST_HISTORY_S = 90 * 86_400
_FOR_BATCHES = ("--hardware", "--max-batch", "--instances", "--max-queue-delay", "--patch")
_FOR_TRITON = ("--batch-sizes", "--repeats", "--idle", "--inputs", "--shape", "--model-version")


@flag_groups
def profile(
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="SOURCE", help="A server's address, deployment/NAME, or files of one model's runs."),
    ] = None,
    *,
    flags: ProfileFlags,
    server: ServerFlags,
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
    from warmline.tools.profile.sources import from_files, kind_of, read_settings, split_config

    sources, config = split_config(sources or [], flags.model_config)
    inputs = [*map(Path, sources), *([config, config / "config.pbtxt"] if config else [])]
    taken = {f"the input {path}": path for path in inputs} | files_of(server, cluster, prometheus)
    check_outputs({"--save-profile": flags.save_profile}, taken)
    settings = read_settings(config, flags)

    kind = kind_of(sources, is_history=flags.since is not None)
    for purpose, given, kinds in (
        ("a file of timings", flags.given_of(FileFlags), ["files"]),
        ("a workload's history, with --since", flags.given_of(HistoryFlags) + prometheus.given(), ["history"]),
        ("a workload, as in deployment/NAME", cluster.given(), ["history", "live"]),
        ("measuring a live server, without --since", [*flags.given_of(LiveFlags), *server.given], ["live"]),
    ):
        if kind not in kinds:
            refuse_flags(given, f"for {purpose}")
    for_batches = flags.given_of(*_FOR_BATCHES) + ([str(config)] if config else [])
    if kind == "config":
        _print_settings(settings, flags)
        return
    if kind == "files":
        found = from_files(sources, flags, settings)
    elif kind == "history":
        found = _from_history(sources[0], flags, settings, cluster, prometheus)
    else:
        from warmline.tools.profile.live.measure import measure_profile

        for_triton = flags.given_of(*_FOR_TRITON) + server.given_of(*_FOR_TRITON) + for_batches
        with progress_line() as progress:
            target = find_target(sources[0], flags.model, server, cluster)
            found = measure_profile(target, replace(flags, say=say, progress=progress), for_triton)
    if found.kind == "tokens":
        refuse_flags(for_batches, "for a profile of batches, and not for a language model's")
    _print_profile(settings.applied_to(found), flags)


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
        steps=flags.step or [],
        batching=settings.batching,
    )


def _print_profile(found: "Profile", flags: ProfileFlags) -> None:
    from warmline.tools.profile.replica import patch_of
    from warmline.tools.profile.stored import profile_json
    from warmline.tools.profile.text import describe

    # What took long to measure is stored before anything else can fail.
    if flags.save_profile:
        write_output(flags.save_profile, profile_json(found) + "\n")
    if flags.patch and found.kind == "batch":
        _print_patch(*patch_of(found))
    elif flags.json:
        typer.echo(profile_json(found))
    else:
        show(describe(found))


def _print_settings(settings: "Settings", flags: ProfileFlags) -> None:
    """A config.pbtxt alone is enough for a policy, as the operator fits the rest."""
    from warmline.tools.profile.policy import policy_profile
    from warmline.tools.profile.text import LACKS_TIMINGS, describe_settings

    flags.refuse("for a file of timings", "--hardware")
    if flags.json or flags.save_profile:
        raise InputError(f"{settings.config}: {LACKS_TIMINGS}")
    if not flags.patch:
        show(describe_settings(settings))
    elif fields := policy_profile(settings.batching):
        _print_patch(fields, settings.notes)
    else:
        raise InputError(f"{settings.config}: {settings.notes[-1]}")


def _print_patch(fields: dict[str, str | int], notes: list[str]) -> None:
    for note in notes:
        say(f"Note: {note}")
    typer.echo(json.dumps({"spec": {"profile": fields}}))
