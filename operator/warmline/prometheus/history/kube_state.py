"""What kube-state-metrics recorded: who owned a pod, and how long it took to start."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from warmline.api.spec import ScaleTargetRef
from warmline.core.observation import Pod, PodStart
from warmline.prometheus.client import Series
from warmline.prometheus.history.names import generated_names
from warmline.prometheus.promql import any_of, at_least, labelled
from warmline.prometheus.scope import Scope

# The minimum gives the first time. A pod that fails its readiness probe and recovers gets a later Ready time.
_MARKS = {
    "created": ("min", "kube_pod_created"),
    "scheduled": ("min", "kube_pod_status_scheduled_time"),
    "running": ("min", "kube_pod_container_state_started"),
    "ready": ("min", "kube_pod_status_ready_time"),
    "restarts": ("max", "kube_pod_container_status_restarts_total"),
}


@dataclass(frozen=True, slots=True)
class Owners:
    # The target's pods by name, each with its template if its ReplicaSet's name gives that.
    own: Mapping[str, str | None] = field(default_factory=dict)
    # Pods that belong to something else, whatever they are called.
    foreign: frozenset[str] = frozenset()


def owners_query(scope: Scope, target: ScaleTargetRef, span_s: int) -> str:
    scope, name = _as_exported(scope).where("owner_is_controller", "!=", "false"), any_of([target.name])
    pods = [
        scope.where("owner_kind", "=", target.kind).where("owner_name", "=", target.name),
        scope.where("owner_kind", "=", "ReplicaSet").where("owner_name", "=~", f"{name}-[^-]+"),
    ]
    if pattern := generated_names(target):
        pods.append(scope.where("pod", "=~", pattern))
    selectors = [each.select("kube_pod_owner") for each in pods]
    selectors.append(scope.where("replicaset", "=~", f"{name}-[^-]+").select("kube_replicaset_owner"))
    return " or ".join(
        f"max by(pod,replicaset,owner_kind,owner_name)(max_over_time({selector}[{span_s}s]))" for selector in selectors
    )


def read_owners(answer: Iterable[Series], target: ScaleTargetRef) -> Owners:
    of_pods: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
    of_sets: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
    for labels, _, _ in answer:
        owners = of_sets[labels["replicaset"]] if "replicaset" in labels else of_pods[labels.get("pod", "")]
        # An orphan, as a delete without cascade leaves for a while, is nobody's.
        if labels.get("owner_kind", "<none>") != "<none>":
            owners.add((labels["owner_kind"], labels.get("owner_name", "")))
    own: dict[str, str | None] = {}
    foreign = set()
    for pod, owners in of_pods.items():
        for kind, name in owners:
            if (kind, name) == (target.kind, target.name):
                own[pod] = None
            elif kind == "ReplicaSet" and (target.kind, target.name) in of_sets[name]:
                own[pod] = name.rpartition("-")[2]
            # A ReplicaSet whose own owner was not recorded leaves it to the pod's name.
            elif kind != "ReplicaSet" or of_sets[name] or name.rpartition("-")[0] != target.name:
                foreign.add(pod)
    return Owners(own, frozenset(foreign - own.keys()))


def starts_query(scope: Scope, owners: Owners, span_s: int) -> str:
    scope = _as_exported(scope).where("pod", "=~", at_least(frozenset(owners.own)))
    return " or ".join(
        labelled(f"max by(pod,uid)({pick}_over_time({scope.select(metric)}[{span_s}s]))", "mark", mark)
        for mark, (pick, metric) in _MARKS.items()
    )


def read_starts(answer: Iterable[Series], owners: Owners, live: Sequence[Pod]) -> list[Pod]:
    marks: defaultdict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for labels, value, _ in answer:
        if math.isfinite(value) and labels.get("pod") in owners.own:
            marks[labels.get("pod", ""), labels.get("uid", "")][labels.get("mark", "")] = value
    pods = []
    for (name, uid), at in marks.items():
        # Some releases also give a time for Ready=False, which comes before the containers run.
        if "created" in at and at.get("running", math.inf) <= at.get("ready", -math.inf):
            start = PodStart(at["created"], at.get("scheduled", at["created"]), at["running"], at["ready"])
            template = owners.own.get(name) or _template_at(start.created_s, live)
            pods.append(Pod(f"{name}/{uid}", name, template, replace(start, restarted=at.get("restarts", 0) > 0)))
    return pods


def replicas_query(scope: Scope, target: ScaleTargetRef) -> str:
    """The workload's pods, Ready or not. Empty for a kind that kube-state-metrics does not know."""
    if target.kind not in ("Deployment", "StatefulSet", "ReplicaSet"):
        return ""
    kind = target.kind.lower()
    return f"max({_as_exported(scope).where(kind, '=', target.name).select(f'kube_{kind}_status_replicas')})"


def ready_pods_query(scope: Scope) -> str:
    """A series for each, by the label `pod`. `scope` reaches only the workload's pods."""
    terms = tuple(("pod" if label == scope.pod_label else label, sign, text) for label, sign, text in scope.terms)
    ready = _as_exported(replace(scope, terms=terms)).where("condition", "=", "true")
    return f"(max by(pod)({ready.select('kube_pod_status_ready')}) > 0)"


def _template_at(created_s: float, live: Sequence[Pod]) -> str:
    """The template of the newest live pod that was created by then."""
    older = [pod for pod in live if pod.start.created_s <= created_s]
    return max(older, key=lambda pod: pod.start.created_s).template if older else "unknown"


def _as_exported(scope: Scope) -> Scope:
    """Its series carry its own labels. Where a scrape renamed those, `namespace` is the exporter's, not the pod's."""
    return scope.under("namespace", "pod").where("exported_namespace", "=", "")
