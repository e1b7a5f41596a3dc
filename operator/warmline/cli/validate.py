"""`warmline validate fleet`, `answers`, `scaling` and `nccl`."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import typer

from warmline.cli.cluster import ClusterFlags, namespace_of, target_of, try_workload
from warmline.cli.flag_groups import flag_groups
from warmline.cli.options import JsonFlag, StepFlag, UntilFlag, option
from warmline.cli.output import BAD_INPUT, check_outputs, conclude, files_of, progress_line, say, write_output
from warmline.cli.prometheus import PrometheusFlags, open_prometheus
from warmline.cli.servers import find_servers
from warmline.errors import InputError
from warmline.tools.serving.flags import ServerFlags
from warmline.tools.values import duration_s, parse_share, require_extra

_LONGEST_WINDOW_S = 6 * 3600


@dataclass(frozen=True)
class FleetFlags:
    profile: Annotated[Path | None, option("--profile", "FILE", "The batch times that a replica should reach.")] = None
    since: Annotated[str, option("--since", "DURATION", "How far to look back, up to 6h.")] = "10m"
    until: UntilFlag = None
    model: Annotated[str | None, option("--model", "NAME", "The model that clients call, if several are busy.")] = None
    steps: StepFlag = None
    max_slowdown: Annotated[float, option("--max-slowdown", "FACTOR", "How much slower a replica may be.")] = 1.25
    save_profile: Annotated[Path | None, option("--save-profile", "FILE", "Write the sound replicas' profile.")] = None
    as_json: JsonFlag = False


@flag_groups
def fleet(
    workload: Annotated[str, typer.Argument(metavar="WORKLOAD", help="As in deployment/NAME.")],
    flags: FleetFlags,
    cluster: ClusterFlags,
    prometheus: PrometheusFlags,
) -> None:
    """Check from Prometheus that each replica delivers what it should.

    \b
    warmline validate fleet deployment/detector -n shop --profile detector.json
    """
    from warmline.prometheus.window.survey import WindowError
    from warmline.tools import window
    from warmline.tools.profile.stored import profile_json
    from warmline.tools.validate.fleet.answer import answer_of
    from warmline.tools.validate.fleet.judge import Request, judge_fleet, measured_profile, read_batch_profile

    target, length_s = target_of(workload), window.length_of("--since", flags.since, _LONGEST_WINDOW_S)
    until_s = None if flags.until is None else window.time_of("--until", flags.until)
    if not 1 < flags.max_slowdown <= 100:
        raise InputError("--max-slowdown: must be above 1 and at most 100, such as 1.25")
    inputs = files_of(cluster, prometheus) | ({"the profile": flags.profile} if flags.profile else {})
    check_outputs({"--save-profile": flags.save_profile}, inputs)
    profile, namespace = read_batch_profile(flags.profile) if flags.profile else None, namespace_of(cluster)
    source = open_prometheus(prometheus, cluster, namespace)
    found = try_workload(cluster, namespace, target) if until_s is None else "the cluster shows only the present"
    is_saving = flags.save_profile is not None
    request = Request(
        namespace, target, length_s, until_s, flags.model, flags.steps or (), profile, flags.max_slowdown, is_saving
    )
    judgement, notes = judge_fleet(source, request, found)
    is_saved = True
    if flags.save_profile:
        try:
            write_output(flags.save_profile, profile_json(measured_profile(judgement, namespace)) + "\n")
        except WindowError as error:
            is_saved = False
            say(f"warmline: --save-profile: nothing was written, as {error}")
    conclude(answer_of(judgement, namespace, notes), flags.as_json)
    if not is_saved:
        raise typer.Exit(BAD_INPUT)


@dataclass(frozen=True)
class AnswerFlags:
    reference: Annotated[str | None, option("--reference", "SERVER", "A trusted server, named as a replica is.")] = None
    expected: Annotated[Path | None, option("--expected", "FILE", "Inputs with their right outputs.")] = None
    record: Annotated[Path | None, option("--record", "FILE", "Store the reference's answers, for --expected.")] = None
    model: Annotated[str | None, option("--model", "NAME", "Needed if the servers have several.")] = None
    repeats: Annotated[int, typer.Option("--repeats", metavar="N", min=2, max=100, help="Send each input N times.")] = 2
    tolerance: Annotated[str | None, option("--tolerance", "SHARE", "Let floats differ this much, as in 0.1%.")] = None
    max_duration: Annotated[str, option("--max-duration", "DURATION", "Stop sending after this.")] = "10m"
    as_json: JsonFlag = False


@flag_groups
def answers(
    replicas: Annotated[
        list[str] | None,
        typer.Argument(metavar="REPLICAS", help="deployment/NAME for all of its pods, pod/NAME, or addresses."),
    ] = None,
    *,
    flags: AnswerFlags,
    triton: ServerFlags,
    cluster: ClusterFlags,
) -> None:
    """Name the replicas that answer known inputs wrongly.

    \b
    warmline validate answers --reference deployment/resnet --record answers.json
    warmline validate answers deployment/resnet --expected answers.json
    warmline validate answers http://a:8000 grpc://b:8001 --reference http://c:8000
    """
    if (flags.reference is None) == (flags.expected is None):
        raise InputError("give one of --reference SERVER and --expected FILE; --record writes such a file")
    if flags.expected and flags.record:
        raise InputError("--record stores a reference's answers; give --reference in place of --expected")
    if flags.expected and triton.inputs:
        raise InputError("--inputs has no effect with --expected, whose file has its inputs")
    if not replicas and not flags.record:
        raise InputError("name the replicas: deployment/NAME, pod/NAME or addresses")
    tolerance = 0.0 if flags.tolerance is None else parse_share("--tolerance", flags.tolerance)
    if flags.tolerance is not None and not 0 < tolerance < 0.5:
        raise InputError("--tolerance: must be above 0 and below 50%, as in 0.1%")
    if flags.tolerance is not None and not replicas:
        raise InputError("--tolerance is not recorded; give it when replicas are checked")
    check_outputs({"--record": flags.record}, files_of(triton, cluster))
    limit_s = duration_s("--max-duration", flags.max_duration, "1s", "1h")
    require_extra("triton", "warmline validate answers")

    from warmline.tools.validate.answers.run import Run, recording

    shapes, version, targets = triton.shapes(), triton.model_version, replicas or []
    found = find_servers([*targets, *([] if flags.reference is None else [flags.reference])], triton, cluster)
    servers = list({each.name: each for own in found[: len(targets)] for each in own}.values())
    with progress_line() as progress:
        run = Run(flags.model, flags.repeats, version, triton.inputs, shapes, time.monotonic() + limit_s, progress)
        if flags.expected:
            known = run.read_expected(flags.expected, [each for each in servers if each.is_ready])
        else:
            known = run.ask_reference(next(each for each in found[-1] if each.is_ready))
        answer = run.check(servers, known, tolerance)
    if flags.record and not known.nan_in:
        write_output(flags.record, recording(known))
    conclude(answer, flags.as_json)


def scaling(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A row a run: its GPUs, a time or a rate, its set-up.")],
    reference: Annotated[Path | None, option("--reference", "FILE", "A table of runs to compare these with.")] = None,
    mode: Annotated[
        Literal["shards", "replicas"] | None, typer.Option(help="What the added GPUs were, if no column says.")
    ] = None,
    min_efficiency: Annotated[
        str | None, option("--min-efficiency", "SHARE", "By default the reference's, or 85% for replicas, or 70%.")
    ] = None,
    reference_tolerance: Annotated[
        str | None, typer.Option(metavar="SHARE", help="How far short of the reference passes: 10% by default.")
    ] = None,
    group_by: Annotated[list[str] | None, option("--group-by", "COLUMN", "Judge its values apart. Repeatable.")] = None,
    gpus_column: Annotated[str | None, option("--gpus-column", "COLUMN", "Each run's GPUs: a name or number.")] = None,
    value_column: Annotated[list[str] | None, option("--value-column", "COLUMN", "What to judge. Repeatable.")] = None,
    values: Annotated[
        Literal["rate", "time", "latency"] | None,
        typer.Option(help="What the values are: a rate, the time of a whole job, or that of one request."),
    ] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None, typer.Option(help="The decimal mark, for numbers such as 1,234.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Work out speed-up and efficiency from a table of runs."""
    from warmline.tools.validate.scaling.answer import validate_scaling
    from warmline.tools.validate.scaling.table import TableOptions

    options = TableOptions(mode, gpus_column, value_column or (), values, group_by or (), decimal)
    conclude(validate_scaling(file, reference, options, min_efficiency, reference_tolerance), as_json)


def nccl(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What nccl-tests printed, or its JSON.")],
    link_peak: Annotated[
        str | None, option("--link-peak", "RATE", "One direction of the narrowest link: 300GB/s, or 8x400Gb/s.")
    ] = None,
    min_efficiency: Annotated[
        str | None, typer.Option(metavar="SHARE", help="The least share of --link-peak that passes: 70% by default.")
    ] = None,
    collective: Annotated[str | None, option("--collective", "NAME", "As in all_gather, if the log omits it.")] = None,
    ranks: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=10**7, help="The ranks that each collective should have.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check the bandwidth and the values in a log of nccl-tests."""
    from warmline.tools.validate.nccl.answer import validate_nccl

    conclude(validate_nccl(file, link_peak, min_efficiency, collective, ranks), as_json)
