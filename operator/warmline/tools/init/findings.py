"""What the cluster and Prometheus say of a workload. Whatever cannot be read costs only its own part."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from warmline.api.spec import ScaleTargetRef, Server
from warmline.api.wake import GatewayRef
from warmline.kube.client import KubeClient
from warmline.kube.cluster import Cluster, RunningWorkload
from warmline.kube.incumbents import Incumbent, read_incumbents
from warmline.kube.managed import Ownership, Part, as_argument
from warmline.kube.manifest import Manifest, has_template, read_manifest
from warmline.kube.services import services_selecting
from warmline.kube.transport import Body, KubeError
from warmline.prometheus.client import Prometheus
from warmline.prometheus.gateway import GatewayPast, find_gateway
from warmline.prometheus.settings import SignalSettings
from warmline.prometheus.window.fronted import read_fronted_window
from warmline.prometheus.window.read import Question, read_window
from warmline.prometheus.window.survey import WindowError, busiest_model, survey
from warmline.servers.types import names_of
from warmline.tools.init.latency import Latency, present_latency


@dataclass(frozen=True, slots=True)
class InCluster:
    workload: RunningWorkload
    manifest: Manifest
    incumbents: Sequence[Incumbent]
    notes: Sequence[str] = ()
    # The Services that send requests to its pods.
    services: Sequence[str] = ()
    ownership: Ownership | None = None

    @property
    def part(self) -> Part | None:
        return self.ownership.part if self.ownership else None


@dataclass(frozen=True, slots=True)
class InSeries:
    server: Server
    other_models: Sequence[str]
    # Several models were called, and the one that took most time was chosen.
    is_busiest: bool
    latency: Mapping[str, Latency]
    gateway: GatewayRef | None = None


def policy_name(found: InCluster) -> str:
    """That of the policy which it has, so that it does not end up with two."""
    own = (each.name for each in found.incumbents if each.kind == "InferenceAutoscaler")
    return next(own, found.workload.target.name)


def read_cluster(cluster: Cluster, namespace: str, target: ScaleTargetRef, ownership: Ownership | None) -> InCluster:
    """Raises KubeError if the workload itself cannot be found."""
    kube, notes = KubeClient(cluster.transport), list(_owner_notes(ownership) if ownership else ())
    scale = kube.get_scale(namespace, target)
    try:
        workload = cluster.read_workload(namespace, target)
    except KubeError as error:
        workload = RunningWorkload(namespace, target, scale.replicas, ())
        notes.append(f"Its pods could not be read, so neither could its cold start: {error}.")
    try:
        body = kube.get_workload(scale)
        manifest = read_manifest(body) if has_template(body) else _manifest_by_pod(cluster, workload, body)
        if not has_template(body):
            resource = f"{{apiGroup: {target.api_version.rpartition('/')[0]}, resource: {scale.path.split('/')[-3]}}}"
            notes.append(
                "It has no pod template, so only its running pods show its server and GPUs. "
                f"Add {resource} to the chart's rbac.extraScaleTargets."
            )
    except KubeError as error:
        manifest = Manifest()
        notes.append(f"Its template could not be read, so neither could its GPUs: {error}.")
    incumbents, unlisted = read_incumbents(cluster.transport, namespace, target)
    if unlisted:
        notes.append(f"Could not list {' or '.join(f'{kind}s' for kind in unlisted)}: one may already scale it.")
    try:
        services = services_selecting(cluster.transport, namespace, manifest.pod_labels)
    except KubeError:
        services = [target.name]
    return InCluster(workload, manifest, incumbents, notes, services, ownership)


def _manifest_by_pod(cluster: Cluster, workload: RunningWorkload, body: Body) -> Manifest:
    if not workload.replicas:
        return read_manifest(body)
    pod = workload.replicas[0].pod
    template = cluster.transport.call("GET", f"/api/v1/namespaces/{workload.namespace}/pods/{pod.name}")
    manifest = read_manifest(body | {"spec": {"template": template}})
    # A group's leader has only some of the replica's GPUs.
    return replace(manifest, gpus_per_replica=None) if pod.workers else manifest


def _owner_notes(found: Ownership) -> Iterator[str]:
    if found.part is None:
        yield f"It belongs to {found.owner}, and {found.doubt}."
        return
    yield f"It belongs to {found.owner}, which is scaled through {as_argument(found.part.target)}."
    for other in found.others:
        yield f"To scale its {other.role} too, run init on {as_argument(other.target)}."


def read_series(prometheus: Prometheus, question: Question, percentile: float) -> InSeries | None:
    """None if the pods have no series."""
    if (seen := survey(prometheus, question.scope, question.start_s, question.end_s)) is None:
        return None
    past, is_busiest = None, question.model is None and len(seen.models) > 1
    # Left to itself, the window would take a hosted engine, and not the model in front of it.
    if is_busiest and seen.kind.signature is None:
        with suppress(WindowError):
            past, is_busiest = read_window(prometheus, question, in_slices=True), False
    if is_busiest:
        length_s = question.end_s - question.start_s
        question = replace(question, model=busiest_model(prometheus, question.scope, seen, length_s))
    past = past or read_window(prometheus, question, in_slices=True)
    if past is None:
        return None
    server = past.server
    loads = [load for pod in past.pods.values() for load in pod.models[server.model].loads]
    others = sorted(seen.models.keys() - {server.model, *server.steps})
    return InSeries(server, others, is_busiest, present_latency(loads, percentile))


def read_gateway_series(
    prometheus: Prometheus, settings: SignalSettings, question: Question, found: InCluster, percentile: float
) -> InSeries | None:
    """For pods that tell no more than a gateway does. None if no gateway has counted for their Services."""
    namespace = found.workload.namespace
    named = find_gateway(prometheus, settings, namespace, found.services, question.end_s - question.start_s)
    if (past := GatewayPast.of(named, namespace, settings)) is None:
        return None
    server = latency_only_server()
    # Only the times are wanted, so any count will do.
    window = read_fronted_window(prometheus, replace(question, ready_s={"": question.start_s}), server, past)
    loads = window.pods[""].models[""].loads if window else []
    return InSeries(server, (), False, present_latency(loads, percentile), named)


def latency_only_server() -> Server:
    return Server.model_construct(type=names_of(lambda each: each.tells == "latency" and not each.depth)[0], model="")
