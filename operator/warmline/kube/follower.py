"""The HPA or KEDA ScaledObject that sets a workload's count to the one that a Publish policy gives in its gauge."""

import json
import re
from dataclasses import dataclass

from warmline.api.spec import ScaleTargetRef
from warmline.kube.transport import Body, KubeError, Transport

GAUGE = "warmline_published_replicas"
# What a follower is taken to add until it has been measured: a scrape of the gauge, and a pass of the HPA.
FOLLOWER_DELAY_S = 30.0
# No policy may ask for more, so the HPA's rate limit never applies.
_MOST_REPLICAS = 10_000
_TOLERANCE_SINCE = (1, 35)


@dataclass(frozen=True, slots=True)
class Follower:
    namespace: str
    name: str
    policy: str
    target: ScaleTargetRef
    min_replicas: int
    max_replicas: int
    # Only where the cluster keeps it. A GitOps tool would report a dropped field as drift for ever.
    zero_tolerance: bool = False


def hpa_manifest(follower: Follower) -> Body:
    """Raises ValueError for a policy that an HPA cannot follow."""
    if follower.min_replicas < 1:
        raise ValueError("a plain HPA cannot scale up from zero, so it cannot follow minWarmReplicas 0")
    if len(follower.policy) > 63:
        raise ValueError("an HPA selects the gauge by the policy's name, which must then have at most 63 characters")
    labels = {"namespace": follower.namespace, "policy": follower.policy}
    external = {
        "metric": {"name": GAUGE, "selector": {"matchLabels": labels}},
        "target": {"type": "AverageValue", "averageValue": "1"},
    }
    spec = {
        "minReplicas": follower.min_replicas,
        "maxReplicas": follower.max_replicas,
        "metrics": [{"type": "External", "external": external}],
        "behavior": _behavior(follower),
    }
    return _manifest("autoscaling/v2", "HorizontalPodAutoscaler", follower, spec)


def scaled_object_manifest(follower: Follower, address: str, query: str) -> Body:
    metadata = {"serverAddress": address, "query": query, "threshold": "1", "ignoreNullValues": "false"}
    spec = {
        "minReplicaCount": follower.min_replicas,
        "maxReplicaCount": follower.max_replicas,
        # These time only the steps from and to zero, which KEDA makes itself.
        **({} if follower.min_replicas else {"pollingInterval": 5, "cooldownPeriod": 10}),
        "advanced": {"horizontalPodAutoscalerConfig": {"behavior": _behavior(follower)}},
        "triggers": [{"type": "prometheus", "metricType": "AverageValue", "metadata": metadata}],
    }
    return _manifest("keda.sh/v1alpha1", "ScaledObject", follower, spec)


def _manifest(api_version: str, kind: str, follower: Follower, spec: Body) -> Body:
    target = follower.target
    ref = {"apiVersion": target.api_version, "kind": target.kind, "name": target.name}
    metadata = {"name": follower.name, "namespace": follower.namespace}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": {"scaleTargetRef": ref, **spec}}


def _behavior(follower: Follower) -> Body:
    at_once = {"stabilizationWindowSeconds": 0, **({"tolerance": "0"} if follower.zero_tolerance else {})}
    return {
        "scaleUp": at_once | {"policies": [{"type": "Pods", "value": _MOST_REPLICAS, "periodSeconds": 15}]},
        "scaleDown": at_once | {"policies": [{"type": "Percent", "value": 100, "periodSeconds": 15}]},
    }


def keeps_tolerance(transport: Transport, namespace: str, target: ScaleTargetRef, *, through_keda: bool) -> bool:
    """With its feature gate off, the API server accepts the field and drops it. A dry run shows which it does."""
    try:
        if through_keda and '"tolerance"' not in json.dumps(transport.call("GET", "/openapi/v3/apis/keda.sh/v1alpha1")):
            return False
        trial = hpa_manifest(Follower(namespace, "warmline-dry-run", "any", target, 1, 1, zero_tolerance=True))
        path = f"/apis/autoscaling/v2/namespaces/{namespace}/horizontalpodautoscalers"
        try:
            kept = transport.call("POST", path, query={"dryRun": "All"}, body=trial)
        except KubeError:
            version = transport.call("GET", "/version")["gitVersion"]
            return tuple(map(int, re.findall(r"\d+", version)[:2])) >= _TOLERANCE_SINCE
    except KubeError:
        return False
    return "tolerance" in kept["spec"]["behavior"]["scaleUp"]
