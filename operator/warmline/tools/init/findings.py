"""What the user, the cluster and Prometheus say of a workload. Whatever cannot be read costs only its own part."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal

from pydantic import ValidationError

from warmline.api.spec import ScaleTargetRef, Server, Slo
from warmline.api.wake import GatewayRef
from warmline.errors import InputError
from warmline.kube.client import KubeClient
from warmline.kube.cluster import Cluster, RunningWorkload, why_unread
from warmline.kube.incumbents import Incumbent, read_incumbents
from warmline.kube.managed import Ownership, Part, as_argument, is_owner, read_ownership
from warmline.kube.manifest import Manifest, has_template, read_manifest
from warmline.kube.services import services_selecting
from warmline.kube.transport import Body, KubeError
from warmline.prometheus.client import Prometheus, PrometheusError
from warmline.prometheus.gateway import GatewayPast, find_gateway
from warmline.prometheus.history.names import generated_names
from warmline.prometheus.source import Source
from warmline.prometheus.window.read import Question, read_fronted_window, read_window
from warmline.prometheus.window.survey import WindowError, busiest_model, survey
from warmline.servers.types import names_of
from warmline.tools.init.latency import Latency, present_latency
from warmline.tools.window import now_of, scope_of, spell_length

OBJECTIVE_FLAGS = {"latency": "--slo", "timeToFirstToken": "--ttft", "timePerOutputToken": "--tpot"}


@dataclass(frozen=True, slots=True)
class Wishes:
    """What the user said."""

    objectives: Mapping[str, str] = field(default_factory=dict)
    percentile: float = 99
    model: str | None = None
    steps: tuple[str, ...] = ()
    # What is to write the count, for a Publish policy.
    follower: Literal["keda", "hpa"] | None = None
    since_s: int = 3600
    # For a follower's query, where there is no Prometheus to take them from.
    matchers: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        try:
            Slo.model_validate({"latency": "1s", "percentile": self.percentile, **self.objectives})
        except ValidationError as error:
            raise fault_in_wishes(error) from None
        if self.model == "":
            raise InputError("--model: give a name")


def fault_in_wishes(error: ValidationError) -> InputError:
    flags = OBJECTIVE_FLAGS | {"percentile": "--percentile", "model": "--model", "steps": "--step"}
    fault = error.errors()[0]
    flag = next((f"{flags[part]}: " for part in map(str, fault["loc"]) if part in flags), "")
    return InputError(flag + fault["msg"].removeprefix("Value error, ").replace("Input should be", "must be"))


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


def read_cluster(cluster: Cluster, namespace: str, target: ScaleTargetRef) -> InCluster:
    """`target` may be the workload's owner. Raises InputError if the workload itself cannot be found."""
    kube, ownership = KubeClient(cluster.transport), _read_owner(cluster, namespace, target)
    part, notes = ownership.part if ownership else None, list(_owner_notes(ownership) if ownership else ())
    target = part.target if part else target
    try:
        scale = kube.get_scale(namespace, target)
    except KubeError as error:
        why = why_unread(error, namespace, target)
        if error.status == 404 and ownership and part and part.conduct == "resets":
            why = f"{ownership.owner} has no {target.kind} {target.name} to scale; first {part.setting}"
        raise InputError(why) from None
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


def _read_owner(cluster: Cluster, namespace: str, target: ScaleTargetRef) -> Ownership | None:
    try:
        ownership = read_ownership(cluster.transport, namespace, target)
    except KubeError as error:
        # One who may read only a workload's /scale still gets a policy.
        if error.status == 403 and not is_owner(target):
            return None
        raise InputError(why_unread(error, namespace, target)) from None
    if ownership and not ownership.part and is_owner(target):
        raise InputError(f"{ownership.owner} has no workload that Warmline can scale")
    return ownership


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


def read_series(source: Source, found: InCluster, wishes: Wishes) -> InSeries | str:
    """Or why they could not be read."""
    workload, prometheus, settings = found.workload, source.prometheus, source.settings
    if not workload.replicas and not generated_names(workload.target):
        return "it has no pods, and past ones cannot be told by their names"
    scope = scope_of(source, workload.namespace, workload.target, workload)
    try:
        end_s = now_of(source)
        question = Question(scope, end_s - wishes.since_s, end_s, wishes.model, wishes.steps)
        series = _read_pods_series(prometheus, question, wishes.percentile)
        # A server of a known type that is not scraped needs a scrape job, and not a gateway in its place.
        if series.server.kind.tells == "latency" if series else found.manifest.server_type is None:
            named = find_gateway(prometheus, settings, workload.namespace, found.services, wishes.since_s)
            if past := GatewayPast.of(named, workload.namespace, settings):
                # Only the times are wanted, so any count will do.
                server, question = latency_only_server(), replace(question, ready_s={"": question.start_s})
                window = read_fronted_window(prometheus, question, server, past)
                loads = window.pods[""].models[""].loads if window else []
                series = InSeries(server, (), False, present_latency(loads, wishes.percentile), named)
    except PrometheusError as error:
        return str(error)
    return series or (
        f"{source.place} has no series of a known server, web framework or gateway for its pods in the last "
        f"{spell_length(wishes.since_s)}; see that they are scraped, with the labels namespace and pod"
    )


def _read_pods_series(prometheus: Prometheus, question: Question, percentile: float) -> InSeries | None:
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


def latency_only_server() -> Server:
    return Server.model_construct(type=names_of(lambda each: each.tells == "latency" and not each.depth)[0], model="")
