"""`warmline doctor`."""

from typing import TYPE_CHECKING, Annotated

import typer

from warmline.cli.cluster import AllNamespacesFlag, ClusterFlags, namespace_of, open_cluster
from warmline.cli.flag_groups import flag_groups
from warmline.cli.options import JsonFlag
from warmline.cli.output import conclude
from warmline.cli.prometheus import PrometheusFlags, open_prometheus
from warmline.errors import InputError

if TYPE_CHECKING:
    from warmline.tools.doctor.source import Source


@flag_groups
def doctor(
    *,
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="A policy. By default, all of them.")] = None,
    all_namespaces: AllNamespacesFlag = False,
    as_json: JsonFlag = False,
    cluster: ClusterFlags,
    prometheus: PrometheusFlags,
) -> None:
    """Check the installation and its policies.

    It says how to fix each fault that it finds, such as a missed SLO, and then exits with 1. It reaches the operator's
    Prometheus through the API server. Give --prometheus-url only if that does not work.

    \b
    warmline doctor detector -n shop
    """
    from warmline.tools.doctor.chain import Doctor
    from warmline.tools.doctor.findings import answer_of

    if all_namespaces and (name is not None or cluster.namespace is not None):
        raise InputError("--all-namespaces checks every policy; leave out the policy's name and --namespace")
    namespace = namespace_of(cluster)
    named, scope = _named_source(prometheus, cluster, namespace), None if all_namespaces else namespace
    checks = Doctor(open_cluster(cluster), scope, named).examine(name)
    conclude(answer_of(checks, scope, cluster.again()), as_json)


def _named_source(flags: PrometheusFlags, cluster: ClusterFlags, namespace: str) -> "Source | None":
    from warmline.prometheus.client import PrometheusError
    from warmline.tools.doctor.source import Source

    if not flags.with_variables().keys() & {"prometheus_url", "prometheus_service"}:
        if given := flags.given():
            raise InputError(
                f"{given[0]} needs --prometheus-url or --prometheus-service; "
                "without one, doctor uses the operator's settings"
            )
        return None
    source = open_prometheus(flags, cluster, namespace)
    try:
        source.prometheus.query("vector(1)")
    except PrometheusError as error:
        # Otherwise doctor could pass without the checks that this Prometheus was named for.
        raise InputError(f"{source.place}: {error}") from None
    return Source(source.prometheus, source.settings, is_operators=False)
