"""`warmline replay`: its flags. Everything heavy is imported once they have been checked."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from warmline.cli.extras import require_extra
from warmline.cli.flag_groups import flag_groups
from warmline.cli.options import JsonFlag, ServerOptions, TrafficOptions, option
from warmline.cli.outputs import check_outputs


@flag_groups
def replay(
    policy: Annotated[Path, typer.Argument(metavar="POLICY.yaml", help="A manifest with an InferenceAutoscaler.")],
    trace: Annotated[Path, option("--trace", "FILE", "Rates, a row a request, or a Prometheus range query's JSON.")],
    cold_start: Annotated[str, option("--cold-start", "DURATION", "From a pod's creation to Ready.")],
    start: Annotated[
        str | None, option("--start", "TIME", "When the trace starts, for schedules, as in 2025-01-30T08:00+01:00.")
    ] = None,
    initial_replicas: Annotated[
        int | None, option("--initial-replicas", "N", "By default, enough for the trace's start.")
    ] = None,
    balancing: Annotated[
        Literal["random", "round-robin", "least-requests"] | None,
        option("--balancing", None, "Triton: how requests are spread over the pods. By default at random."),
    ] = None,
    client_timeout: Annotated[
        str | None, option("--client-timeout", "DURATION", "Triton: a client gives up after this long.")
    ] = None,
    compare: Annotated[bool, option("--compare", None, "Add other autoscalers, each tuned in hindsight.")] = False,
    timeline: Annotated[Path | None, option("--timeline", "OUT.csv", "Write a row for each decision.")] = None,
    report: Annotated[Path | None, option("--report", "OUT.html", "Write a self-contained page of charts.")] = None,
    as_json: JsonFlag = False,
    policy_name: Annotated[
        str | None, option("--policy-name", "NAME", "Which policy, if the manifest has several.")
    ] = None,
    *,
    server: ServerOptions,
    traffic: TrafficOptions,
) -> None:
    """Simulate a policy on recorded traffic, with no cluster.

    \b
    warmline replay policy.yaml --trace day.csv --profile resnet.json --cold-start 5m
    """
    given = dict(locals()) | vars(server) | vars(traffic)
    require_extra("sim", "replay")

    from warmline.cli.replay.flags import ReplayFlags

    flags = ReplayFlags.check(given)
    check_outputs({"--timeline": timeline, "--report": report}, {"the policy": policy} | flags.inputs)

    from warmline.cli.replay.run import run_replay

    run_replay(flags)
