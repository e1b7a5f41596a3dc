"""Proposes a policy for one workload. `propose_policy` reads, prints nothing, and returns all that it found."""

import time
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from warmline.api.base import GROUP, KIND, VERSION
from warmline.api.spec import ScaleTargetRef, Spec
from warmline.errors import InputError
from warmline.kube.cluster import Cluster, why_unread
from warmline.kube.managed import is_owner, read_ownership
from warmline.kube.transport import KubeError
from warmline.prometheus.client import PrometheusError
from warmline.prometheus.history.names import generated_names
from warmline.prometheus.source import Source
from warmline.prometheus.window.read import Question
from warmline.tools.init.findings import (
    InCluster,
    InSeries,
    policy_name,
    read_cluster,
    read_gateway_series,
    read_series,
)
from warmline.tools.init.follower import Following, Store, propose_follower
from warmline.tools.init.proposal import Proposal, Wishes, fault_in_wishes, propose, spec_of
from warmline.tools.window import now_of, scope_of, spell_length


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
    found = _read_cluster(cluster, namespace, target)
    read = source if isinstance(source, str) else _read_series(found, wishes, source)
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
    store = Store(None, wishes.matchers) if isinstance(source, str) else Store.of(source)
    try:
        following = propose_follower(cluster.transport, found, spec, wishes.follower, store)
    except ValueError as error:
        raise InputError(f"--follower {wishes.follower}: {error}; use --follower keda") from None
    return ProposedPolicy(found, series, replace(proposal, notes=(*proposal.notes, *following.notes)), following)


def _read_cluster(cluster: Cluster, namespace: str, target: ScaleTargetRef) -> InCluster:
    ownership = None
    try:
        ownership = read_ownership(cluster.transport, namespace, target)
    except KubeError as error:
        # One who may read only a workload's /scale still gets a policy.
        if error.status != 403 or is_owner(target):
            raise InputError(why_unread(error, namespace, target)) from None
    part = ownership.part if ownership else None
    if ownership and not part and is_owner(target):
        raise InputError(f"{ownership.owner} has no workload that Warmline can scale")
    target = part.target if part else target
    try:
        return read_cluster(cluster, namespace, target, ownership)
    except KubeError as error:
        why = why_unread(error, namespace, target)
        if error.status == 404 and ownership and part and part.conduct == "resets":
            why = f"{ownership.owner} has no {target.kind} {target.name} to scale; first {part.setting}"
        raise InputError(why) from None


def _read_series(found: InCluster, wishes: Wishes, source: Source) -> InSeries | str:
    """Or why they could not be read."""
    workload, percentile = found.workload, wishes.percentile
    if not workload.replicas and not generated_names(workload.target):
        return "it has no pods, and past ones cannot be told by their names"
    scope = scope_of(source, workload.namespace, workload.target, workload)
    try:
        end_s = now_of(source)
        question = Question(scope, end_s - wishes.since_s, end_s, wishes.model, wishes.steps)
        series = read_series(source.prometheus, question, percentile)
        # A server of a known type that is not scraped needs a scrape job, and not a gateway in its place.
        if series.server.kind.tells == "latency" if series else found.manifest.server_type is None:
            series = read_gateway_series(source.prometheus, source.settings, question, found, percentile) or series
    except PrometheusError as error:
        return str(error)
    return series or (
        f"{source.place} has no series of a known server, web framework or gateway for its pods in the last "
        f"{spell_length(wishes.since_s)}; see that they are scraped, with the labels namespace and pod"
    )
