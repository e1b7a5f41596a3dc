"""`warmline init`: its flags, and what it prints."""

import json
import sys
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import typer

from warmline.cli.cluster import ClusterFlags, namespace_of, open_cluster
from warmline.cli.flag_groups import flag_groups
from warmline.cli.options import JsonFlag, StepFlag, option
from warmline.cli.output import say
from warmline.cli.prometheus import PrometheusFlags, try_prometheus
from warmline.cli.settings import to_settings
from warmline.errors import InputError

_LONGEST_S = 7 * 86_400


@dataclass(frozen=True)
class InitFlags:
    slo: Annotated[str | None, option("--slo", "DURATION", "The longest that a request may take, or a guess.")] = None
    ttft: Annotated[str | None, option("--ttft", "DURATION", "Language model: the longest time to first token.")] = None
    tpot: Annotated[str | None, option("--tpot", "DURATION", "The longest mean time per output token.")] = None
    percentile: Annotated[float, option("--percentile", "PERCENT", "The share that must be within it.")] = 99
    model: Annotated[str | None, option("--model", "NAME", "The model that clients call, or the busiest.")] = None
    steps: StepFlag = None
    follower: Annotated[
        Literal["keda", "hpa"] | None,
        option("--follower", None, "Let this tool write the count: print a Publish policy, and its follower."),
    ] = None
    since: Annotated[str, option("--since", "DURATION", "How far to look back, up to 7d.")] = "1h"
    as_json: JsonFlag = False


@flag_groups
def init(
    workload: Annotated[
        str, typer.Argument(metavar="WORKLOAD", help="As in deployment/NAME, or its owner: isvc/NAME.")
    ],
    flags: InitFlags,
    cluster: ClusterFlags,
    prometheus: PrometheusFlags,
) -> None:
    """Print a first policy for a running workload, in Shadow mode.

    It comes with the steps to move over, and changes nothing.

    \b
    warmline init deployment/detector -n shop --slo 200ms > policy.yaml
    """
    from warmline.kube.managed import parse_owner_or_workload
    from warmline.prometheus.settings import SignalSettings
    from warmline.tools.init.follower import USUAL_ADDRESS
    from warmline.tools.init.handover import handover
    from warmline.tools.init.policy import propose_policy
    from warmline.tools.init.proposal import OBJECTIVE_FLAGS, Wishes
    from warmline.tools.init.text import figures_of, warnings_of, yaml_of
    from warmline.tools.window import length_of

    try:
        target = parse_owner_or_workload(workload)
    except ValueError as error:
        raise InputError(str(error)) from None
    given = zip(OBJECTIVE_FLAGS, (flags.slo, flags.ttft, flags.tpot), strict=True)
    objectives = {name: text for name, text in given if text is not None}
    since_s = length_of("--since", flags.since, _LONGEST_S)
    wishes = Wishes(objectives, flags.percentile, flags.model, tuple(flags.steps or ()), flags.follower, since_s)
    namespace, connected = namespace_of(cluster), open_cluster(cluster)
    if isinstance(source := try_prometheus(prometheus, cluster, namespace), str) and flags.follower:
        # With no Prometheus at hand, the follower's query still needs the matchers.
        settings = to_settings(SignalSettings, vars(prometheus) | {"prometheus_url": USUAL_ADDRESS})
        wishes = replace(wishes, matchers=settings.prometheus_matchers)
    proposed = propose_policy(connected, source, namespace, target, wishes)
    steps = handover(proposed.found, proposed.following, cluster.again(), prometheus.given())
    if flags.as_json:
        typer.echo(json.dumps(figures_of(proposed, steps), indent=2, allow_nan=False))
        return
    typer.echo(yaml_of(proposed, steps))
    # In a file or a pipe, nobody may read the comments.
    for warning in () if sys.stdout.isatty() else warnings_of(proposed.proposal):
        say(warning)
