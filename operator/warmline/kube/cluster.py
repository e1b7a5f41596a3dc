"""What commands ask of the API server: a workload, named as for kubectl, and its replicas."""

from collections.abc import Mapping
from dataclasses import dataclass

from kubernetes import client
from pydantic import ValidationError

from warmline.api.spec import ScaleTargetRef
from warmline.core.observation import Pod
from warmline.kube.client import KubeClient, Workload
from warmline.kube.groups import has_groups, is_worker, join_groups, with_workers
from warmline.kube.owners import Owners
from warmline.kube.pods import read_pod
from warmline.kube.selector import parse_selector
from warmline.kube.transport import Body, KubeError, Transport

# (API version, kind) by short name.
_KINDS = {
    "deploy": ("apps/v1", "Deployment"),
    "sts": ("apps/v1", "StatefulSet"),
    "rs": ("apps/v1", "ReplicaSet"),
    "lws": ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet"),
    "ro": ("argoproj.io/v1alpha1", "Rollout"),
}


def parse_workload(text: str) -> ScaleTargetRef:
    """`deployment/NAME`, in any of kubectl's spellings; or `Kind.version.group/NAME` for another kind with /scale."""
    resource, slash, name = text.rpartition("/")
    word, _, rest = (resource if slash else "deployment").partition(".")
    version, _, group = rest.partition(".")
    for short, (api_version, kind) in _KINDS.items():
        own_group, _, own_version = api_version.partition("/")
        is_named = word.lower() in (short, kind.lower(), f"{kind.lower()}s")
        if is_named and rest in ("", own_group, f"{own_version}.{own_group}"):
            break
    else:
        api_version, kind = f"{group}/{version}", word
    try:
        return ScaleTargetRef.model_validate({"apiVersion": api_version, "kind": kind, "name": name})
    except ValidationError:
        raise ValueError(
            f"{text[:100]!r} is not a workload's name; write deployment/NAME, statefulset/NAME, leaderworkerset/NAME, "
            "rollout/NAME, or Kind.version.group/NAME"
        ) from None


def spell(target: ScaleTargetRef) -> str:
    return f"{target.kind.lower()}/{target.name}"


@dataclass(frozen=True, slots=True)
class Replica:
    # For a LeaderWorkerSet the leader, which stands for its group.
    pod: Pod
    node: str | None
    # The containers' ports, by name, or by number where they have none.
    ports: Mapping[str, int]


@dataclass(frozen=True, slots=True)
class RunningWorkload:
    namespace: str
    target: ScaleTargetRef
    wanted_replicas: int
    # By name, without those that are terminating.
    replicas: tuple[Replica, ...]

    @property
    def ready(self) -> tuple[Replica, ...]:
        return tuple(replica for replica in self.replicas if replica.pod.is_ready)


class Cluster:
    def __init__(self, configuration: client.Configuration) -> None:
        self.configuration = configuration
        self.transport = Transport(configuration)

    def read_workload(self, namespace: str, target: ScaleTargetRef) -> RunningWorkload:
        kube = KubeClient(self.transport)
        scale = kube.get_scale(namespace, target)
        try:
            selector = with_workers(parse_selector(scale.selector))
        except ValueError:
            raise KubeError(422, "its /scale gives no selector, so its pods cannot be found") from None
        path = f"/api/v1/namespaces/{namespace}/pods"
        listing = self.transport.call("GET", path, query={"labelSelector": selector.text})
        bodies = {body["metadata"]["name"]: body for body in listing["items"]}
        records = [record for _, body in sorted(bodies.items()) if (record := read_pod(body)) and not record.is_leaving]
        records = Owners(kube, namespace, Workload.of(target)).own(records)
        if has_groups(scale.selector):
            leaders = [record for record in records if not is_worker(record)]
            records = join_groups(leaders, list(filter(is_worker, records)), workers_await_leader=False)
        replicas = (_replica(record.pod, bodies[record.pod.name]) for record in records)
        return RunningWorkload(namespace, target, scale.replicas, tuple(replicas))

    def read_replica(self, namespace: str, name: str) -> Replica:
        body = self.transport.call("GET", f"/api/v1/namespaces/{namespace}/pods/{name}")
        if (record := read_pod(body)) is None:
            raise KubeError(410, "the pod has finished or is terminating")
        return _replica(record.pod, body)


def _replica(pod: Pod, body: Body) -> Replica:
    ports = {
        port.get("name") or str(port["containerPort"]): port["containerPort"]
        for container in body["spec"]["containers"]
        for port in container.get("ports") or ()
    }
    return Replica(pod, body["spec"].get("nodeName"), ports)


def why_unread(error: KubeError, namespace: str, target: ScaleTargetRef) -> str:
    fix = error.fix("get its /scale and to list pods")
    return f"cannot read {spell(target)} in namespace {namespace}: {error}; {fix}"
