"""`warmline init`: its flags, and what it prints."""

import json
import sys
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from warmline.cli.cluster import AllNamespacesFlag, ClusterFlags, namespace_of, open_cluster, scope_of
from warmline.cli.flag_groups import flag_groups
from warmline.cli.options import JsonFlag, StepFlag, option
from warmline.cli.output import say
from warmline.cli.prometheus import PrometheusFlags, try_prometheus
from warmline.cli.settings import to_settings
from warmline.errors import InputError

if TYPE_CHECKING:
    from warmline.tools.init.findings import Wishes

_LONGEST_S = 7 * 86_400


@dataclass(frozen=True)
class InitFlags:
    slo: Annotated[str | None, option("--slo", "DURATION", "The latency target. By default, a guess.")] = None
    ttft: Annotated[str | None, option("--ttft", "DURATION", "The target for time to first token.")] = None
    tpot: Annotated[str | None, option("--tpot", "DURATION", "The target for time per output token.")] = None
    percentile: Annotated[float, option("--percentile", "PERCENT", "The share that must meet the target.")] = 99
    model: Annotated[str | None, option("--model", "NAME", "The model to scale for. By default the busiest.")] = None
    steps: StepFlag = None
    follower: Annotated[
        Literal["keda", "hpa"] | None,
        option("--follower", None, "Keep KEDA or an HPA: print a Publish policy, and the object that follows it."),
    ] = None
    since: Annotated[str, option("--since", "DURATION", "How much history to read, up to 7d.")] = "1h"
    as_json: JsonFlag = False


@flag_groups
def init(
    *,
    workload: Annotated[
        str | None,
        typer.Argument(
            metavar="WORKLOAD",
            help="As in deployment/NAME, or its owner: isvc/NAME. By default, all that serve a model.",
        ),
    ] = None,
    all_namespaces: AllNamespacesFlag = False,
    flags: InitFlags,
    cluster: ClusterFlags,
    prometheus: PrometheusFlags,
) -> None:
    """Print a first policy, in Shadow mode, for one running workload or for all.

    It changes nothing in the cluster. With no WORKLOAD, it finds the inference workloads that have no policy yet. With
    one, it also prints the steps from your present autoscaler to Warmline.

    \b
    warmline init deployment/detector -n shop --slo 200ms > policy.yaml
    warmline init -A > policies.yaml
    """
    from warmline.tools.init.findings import OBJECTIVE_FLAGS, Wishes
    from warmline.tools.window import length_of

    given = zip(OBJECTIVE_FLAGS, (flags.slo, flags.ttft, flags.tpot), strict=True)
    objectives = {name: text for name, text in given if text is not None}
    since_s = length_of("--since", flags.since, _LONGEST_S)
    wishes = Wishes(objectives, flags.percentile, flags.model, tuple(flags.steps or ()), flags.follower, since_s)
    if workload is None:
        _init_all(scope_of(cluster, all_namespaces), wishes, flags, cluster, prometheus)
    elif all_namespaces:
        raise InputError("--all-namespaces finds the workloads; leave out the workload's name")
    else:
        _init_one(workload, wishes, flags, cluster, prometheus)


def _init_all(
    namespace: str | None, wishes: "Wishes", flags: InitFlags, cluster: ClusterFlags, prometheus: PrometheusFlags
) -> None:
    from warmline.tools.init.policy import propose_policies
    from warmline.tools.init.text import fleet_figures_of, summary_of, yaml_of

    if wishes.model or wishes.steps or wishes.follower:
        raise InputError("--model, --step and --follower are for one workload; name it, as in deployment/NAME")
    fleet = propose_policies(open_cluster(cluster), namespace, partial(try_prometheus, prometheus, cluster), wishes)
    if flags.as_json:
        typer.echo(json.dumps(fleet_figures_of(fleet), indent=2, allow_nan=False))
        return
    typer.echo("".join(f"---\n{yaml_of(each)}\n" for each in fleet.policies), nl=False)
    for line in summary_of(fleet):
        say(line)


def _init_one(
    workload: str, wishes: "Wishes", flags: InitFlags, cluster: ClusterFlags, prometheus: PrometheusFlags
) -> None:
    from warmline.kube.managed import parse_owner_or_workload
    from warmline.prometheus.settings import SignalSettings
    from warmline.tools.init.handover import USUAL_ADDRESS, handover
    from warmline.tools.init.policy import propose_policy
    from warmline.tools.init.text import figures_of, warnings_of, yaml_of

    try:
        target = parse_owner_or_workload(workload)
    except ValueError as error:
        raise InputError(str(error)) from None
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
