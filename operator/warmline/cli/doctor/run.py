"""`warmline doctor`: from its flags to its checks."""

import shlex
from dataclasses import replace

import typer

from warmline.cli.cluster import ClusterFlags, fix_for, namespace_of, open_cluster
from warmline.cli.doctor.text import as_text
from warmline.cli.errors import BAD_INPUT, FAULT, refuse
from warmline.cli.prometheus import PrometheusFlags, open_prometheus
from warmline.cli.validate.checks import conclude
from warmline.kube.transport import KubeError
from warmline.prometheus.client import PrometheusError
from warmline.tools.doctor.chain import Doctor, NoSuchPolicyError
from warmline.tools.doctor.source import Source
from warmline.tools.validate.check import Check, Verdict, overall


def run_doctor(
    name: str | None, flags: ClusterFlags, prometheus: PrometheusFlags, *, all_namespaces: bool, as_json: bool
) -> None:
    if all_namespaces and (name is not None or flags.namespace is not None):
        refuse("--all-namespaces goes with no policy's name and no --namespace")
    namespace = namespace_of(flags)
    named = _named_source(prometheus, flags, namespace)
    try:
        checks = Doctor(open_cluster(flags), None if all_namespaces else namespace, named).examine(name)
    except KubeError as error:
        refuse(f"cannot read the policies: {error}; {fix_for(error, 'list them')}")
    except NoSuchPolicyError as others:
        known = f"it has {others}" if str(others) else "check --namespace"
        refuse(f"namespace {namespace} has no policy {str(name)[:253]!r}; {known}")
    checks = [aimed_at(flags, check) for check in checks]
    verdict = overall(checks)
    if as_json:
        conclude(checks, {}, "", as_json=True)
    typer.echo(as_text(checks, "the cluster" if all_namespaces else f"namespace {namespace}"))
    raise typer.Exit({Verdict.FAULT: FAULT, Verdict.UNKNOWN: BAD_INPUT}.get(verdict, 0))


def _named_source(flags: PrometheusFlags, cluster: ClusterFlags, namespace: str) -> Source | None:
    if not (flags.prometheus_url or flags.prometheus_service):
        if given := flags.given():
            refuse(f"{given[0]} needs --prometheus-url or --prometheus-service; otherwise the operator's settings hold")
        return None
    source = open_prometheus(flags, cluster, namespace)
    try:
        source.prometheus.query("vector(1)")
    except PrometheusError as error:
        # Otherwise the very checks that it was named for would be left out of a pass.
        refuse(f"{source.place}: {error}")
    return Source(source.prometheus, source.settings, is_operators=False)


def aimed_at(flags: ClusterFlags, check: Check) -> Check:
    """A fix's command must act on the cluster that was checked, which may not be the current one."""
    kubectl = shlex.join(["kubectl", *flags.again()])
    return replace(check, cause=check.cause and check.cause.replace("`kubectl ", f"`{kubectl} "))
