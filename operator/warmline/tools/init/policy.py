"""Proposes a policy for one workload, or for each inference workload that has none. It only reads."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

from pydantic import ValidationError

from warmline.api.base import GROUP, KIND, PLURAL, VERSION
from warmline.api.spec import ScaleTargetRef, Spec
from warmline.errors import InputError
from warmline.kube.cluster import Cluster, parse_workload, spell
from warmline.kube.manifest import read_manifest
from warmline.kube.reading import get_if_there, list_all, require_namespace
from warmline.kube.transport import Body, KubeError, Transport
from warmline.prometheus.client import PrometheusError
from warmline.prometheus.diagnosis import has_servers
from warmline.prometheus.source import Source
from warmline.tools.init.findings import (
    InCluster,
    InSeries,
    Wishes,
    fault_in_wishes,
    policy_name,
    read_cluster,
    read_series,
)
from warmline.tools.init.handover import Following, propose_follower
from warmline.tools.init.proposal import Proposal, propose, spec_of

_COLLECTIONS = {
    "deployments": "apps/v1",
    "statefulsets": "apps/v1",
    "leaderworkersets": "leaderworkerset.x-k8s.io/v1",
    "rollouts": "argoproj.io/v1alpha1",
}
_GROUP_LABEL = "leaderworkerset.sigs.k8s.io/name"


@dataclass(frozen=True, slots=True)
class ProposedPolicy:
    found: InCluster
    # None if they could not be read. A note says why.
    series: InSeries | None
    proposal: Proposal
    following: Following | None = None

    @property
    def manifest(self) -> dict[str, Any]:
        metadata = {"name": policy_name(self.found), "namespace": self.found.workload.namespace}
        spec = spec_of(self.proposal.values)
        return {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND, "metadata": metadata, "spec": spec}


def propose_policy(
    cluster: Cluster, source: Source | str, namespace: str, target: ScaleTargetRef, wishes: Wishes
) -> ProposedPolicy:
    """`source` may be why there is no Prometheus, and `target` the workload's owner. Raises InputError."""
    found = read_cluster(cluster, namespace, target)
    read = source if isinstance(source, str) else read_series(source, found, wishes)
    if isinstance(read, str):
        found = replace(found, notes=(*found.notes, f"Its models and latency could not be read: {read}."))
    series = None if isinstance(read, str) else read
    try:
        proposal = propose(found, series, wishes, time.time())
    except ValidationError as error:
        raise fault_in_wishes(error) from None
    if wishes.follower is None:
        return ProposedPolicy(found, series, proposal)
    spec = Spec.model_validate(spec_of(proposal.values))
    try:
        following = propose_follower(cluster.transport, found, spec, wishes, source)
    except ValueError as error:
        raise InputError(f"--follower {wishes.follower}: {error}; use --follower keda") from None
    return ProposedPolicy(found, series, replace(proposal, notes=(*proposal.notes, *following.notes)), following)


class Skipped(NamedTuple):
    namespace: str
    workload: str
    why: str


@dataclass(slots=True)
class Fleet:
    policies: list[ProposedPolicy] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    # Workloads with no sign of inference: no GPU, no known server and none of its metrics.
    others: int = 0
    notes: list[str] = field(default_factory=list)


class _Workload(NamedTuple):
    namespace: str
    target: ScaleTargetRef
    has_known_server: bool
    has_gpus: bool


def propose_policies(
    cluster: Cluster, namespace: str | None, find_prometheus: Callable[[str], Source | str], wishes: Wishes
) -> Fleet:
    """Without a namespace, for the whole cluster. `find_prometheus` is given a namespace with servers."""
    fleet = Fleet()
    workloads = sorted(_workloads(cluster.transport, namespace), key=lambda each: (each.namespace, each.target.name))
    if not workloads:
        if namespace:
            require_namespace(cluster.transport, namespace)
        return fleet
    source = find_prometheus(max(workloads, key=lambda each: (each.has_known_server, each.has_gpus)).namespace)
    if isinstance(source, str):
        fleet.notes.append(f"Without Prometheus, a server is found only by its image and command: {source}.")
    # By namespace and name: the kind and name of each policy's target. A policy of the same name would replace it.
    taken = {
        (each["metadata"]["namespace"], each["metadata"]["name"]): _target_of(each)
        for each in _list(cluster.transport, f"{GROUP}/{VERSION}", PLURAL, namespace)
    }

    @cache
    def has_metrics(where: str) -> bool:
        if isinstance(source, str):
            return False
        try:
            return has_servers(source.prometheus, source.settings, where, wishes.since_s)
        except PrometheusError as error:
            fleet.notes.append(f"In namespace {where}, a server is found only by its image and command: {error}.")
            return False

    for each in workloads:
        is_likely = each.has_known_server or each.has_gpus or has_metrics(each.namespace)
        found = _propose(cluster, source, each, wishes, taken) if is_likely else None
        if found is None:
            fleet.others += 1
        elif isinstance(found, str):
            fleet.skipped.append(Skipped(each.namespace, spell(each.target), found))
        else:
            fleet.policies.append(found)
            taken[each.namespace, found.manifest["metadata"]["name"]] = _target_of(found.manifest)
    return fleet


def _propose(
    cluster: Cluster, source: Source | str, workload: _Workload, wishes: Wishes, taken: dict[tuple[str, str], str]
) -> ProposedPolicy | str | None:
    """Or why it is skipped; or None if it has no sign of inference."""
    namespace = workload.namespace
    try:
        proposed = propose_policy(cluster, source, namespace, workload.target, wishes)
    except InputError as error:
        return str(error)
    # An owner may be scaled through another object than the one that was listed.
    target, name, series = _target_of(proposed.manifest), proposed.manifest["metadata"]["name"], proposed.series
    if own := [policy for (where, policy), each in taken.items() if (where, each) == (namespace, target)]:
        return f"it already has the policy {own[0]}, which is left as it is"
    # Any web service has request metrics, so those count only beside a GPU.
    if not workload.has_known_server and not (series and (workload.has_gpus or series.server.kind.tells != "latency")):
        why = "it has GPUs, but no known server and no request metrics; if it serves a model, run init with its name"
        return why if workload.has_gpus else None
    if other := taken.get((namespace, name)):
        return f"the policy {name} is for {other}; run init with this workload's name, and rename the policy"
    return proposed


def _workloads(transport: Transport, namespace: str | None) -> Iterable[_Workload]:
    found: dict[tuple[str, str], _Workload] = {}
    for plural, api_version in _COLLECTIONS.items():
        for body in _list(transport, api_version, plural, namespace):
            metadata, manifest = body["metadata"], read_manifest(body)
            # A LeaderWorkerSet makes StatefulSets, which are scaled through it.
            if plural == "statefulsets" and _GROUP_LABEL in (metadata.get("labels") or {}):
                continue
            where, target = metadata["namespace"], parse_workload(f"{plural}/{metadata['name']}")
            own = _Workload(where, target, manifest.server_type is not None, bool(manifest.gpus_per_replica))
            # A Rollout may take its pod template from a Deployment, which then runs no pods itself.
            if template := (body.get("spec") or {}).get("workloadRef"):
                own = found.pop((where, f"deployment/{template.get('name')}"), own)._replace(target=target)
            found[where, spell(target)] = own
    return found.values()


def _list(transport: Transport, api_version: str, plural: str, namespace: str | None) -> list[Body]:
    scope, where = (f"/namespaces/{namespace}", f"namespace {namespace}") if namespace else ("", "all namespaces")
    try:
        # Listing a kind that is not installed is refused as if it were there.
        if get_if_there(transport, f"/apis/{api_version}") is None:
            return []
        return list(list_all(transport, f"/apis/{api_version}{scope}/{plural}"))
    except KubeError as error:
        fix = f"{error.fix(f'list {plural} in {where}')}; or name one workload, as in deployment/NAME"
        raise InputError(f"cannot list the {plural} in {where}: {error}; {fix}") from None


def _target_of(policy: Body) -> str:
    target = policy["spec"]["scaleTargetRef"]
    return f"{target['kind'].lower()}/{target['name']}"
