"""The flags that say which cluster and namespace, as kubectl's do, and a workload's replicas there."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from warmline.errors import InputError

if TYPE_CHECKING:
    from warmline.api.spec import ScaleTargetRef
    from warmline.kube.cluster import Cluster, RunningWorkload

AllNamespacesFlag = Annotated[bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")]


@dataclass(frozen=True)
class ClusterFlags:
    """The cluster."""

    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", metavar="NAME", help="By default the context's, as for kubectl.")
    ] = None
    context: Annotated[str | None, typer.Option("--context", metavar="NAME", help="The kubeconfig context to use.")] = (
        None
    )
    kubeconfig: Annotated[
        Path | None,
        typer.Option(
            "--kubeconfig", metavar="FILE", help="By default KUBECONFIG, the pod's own cluster, or ~/.kube/config."
        ),
    ] = None

    def given(self) -> list[str]:
        """The flags that were set, for a command to refuse where they would do nothing."""
        return [f"--{name}" for name, value in vars(self).items() if value is not None]

    def again(self) -> list[str]:
        """For a command that is printed, so that it acts on this cluster and not on the current one."""
        return [f"--{name}={value}" for name in ("context", "kubeconfig") if (value := getattr(self, name))]


def target_of(text: str) -> "ScaleTargetRef":
    from warmline.kube.cluster import parse_workload

    try:
        return parse_workload(text)
    except ValueError as error:
        raise InputError(str(error)) from None


def namespace_of(flags: ClusterFlags) -> str:
    from warmline.kube.connection import default_namespace

    usual = default_namespace(flags.kubeconfig, flags.context)
    if usual is None and (flags.kubeconfig or flags.context):
        # This raises, with the reason why the kubeconfig cannot be used.
        open_cluster(flags)
    namespace = (usual or "default") if flags.namespace is None else flags.namespace
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", namespace):
        raise InputError(f"--namespace: {namespace[:100]!r} is not a valid name; use small letters, digits and hyphens")
    return namespace


def scope_of(flags: ClusterFlags, all_namespaces: bool) -> str | None:
    """The namespace, or None for all."""
    if all_namespaces and flags.namespace is not None:
        raise InputError("give --all-namespaces or --namespace, not both")
    return None if all_namespaces else namespace_of(flags)


def open_cluster(flags: ClusterFlags, or_else: str | None = None) -> "Cluster":
    """`or_else` is what the user can do without a cluster."""
    from warmline.kube.cluster import Cluster
    from warmline.kube.connection import NoClusterError, load_configuration

    try:
        return Cluster(load_configuration(flags.kubeconfig, flags.context))
    except NoClusterError as error:
        raise InputError(f"{error}, or {or_else}" if or_else else str(error)) from None


def read_workload(cluster: "Cluster", namespace: str, target: "ScaleTargetRef") -> "RunningWorkload":
    from warmline.kube.cluster import why_unread
    from warmline.kube.transport import KubeError

    try:
        return cluster.read_workload(namespace, target)
    except KubeError as error:
        raise InputError(why_unread(error, namespace, target)) from None


def try_workload(flags: ClusterFlags, namespace: str, target: "ScaleTargetRef") -> "RunningWorkload | str":
    """For a command that can do without the cluster: the workload, or why not. A cluster that was named must do."""
    from warmline.kube.cluster import Cluster
    from warmline.kube.connection import NoClusterError, load_configuration
    from warmline.kube.transport import KubeError

    if flags.kubeconfig or flags.context:
        return read_workload(open_cluster(flags), namespace, target)
    try:
        return Cluster(load_configuration(None, None)).read_workload(namespace, target)
    except NoClusterError:
        return "there is no cluster to ask"
    except KubeError as error:
        return f"the cluster could not be read ({str(error)[:200]})"
