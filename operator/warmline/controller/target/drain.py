"""Checks that pods can stop without dropping requests, and chooses which pods a scale-down removes."""

import logging
import math
from collections.abc import Sequence

from warmline.api.duration import format_duration
from warmline.api.spec import Spec
from warmline.controller.outcome import Finding
from warmline.core.decision import Decision
from warmline.kube.client import KubeClient, PolicyRef
from warmline.kube.pods import PodRecord
from warmline.kube.transport import KubeError

_log = logging.getLogger(__name__)
# An unusual value, so that Warmline can tell its own annotation from someone else's, even after a restart.
OWN_DELETION_COST = "-1000003"
# The last request may arrive as the pause ends, and take longer than the SLO.
_SLOS_TO_FINISH = 2
_LONG_OVER_USUAL_ANSWER = 3
# For the Service's proxies to stop routing to a pod.
_UNROUTING_S = 5
_DRAINS = "the pods have a readiness probe, a preStop pause, and enough time to finish"


def longest_request_s(spec: Spec, decision: Decision) -> float:
    """The longest likely request. A per-token SLO does not bound it, so a multiple of the usual answer is added."""
    if decision.tokens is None or spec.slo.latency_s is not None:
        return spec.slo.longest_s
    return spec.slo.longest_s + _LONG_OVER_USUAL_ANSWER * decision.tokens.least_answer_s


def check_drain(pods: Sequence[PodRecord], latency_s: float, limit: str = "") -> Finding:
    """`limit` is the type of server's `drain_limit`."""
    if not pods:
        return Finding("Unknown", "NoPods", "the target has no pods, so their shutdown settings cannot be checked")
    drain = max(pods, key=lambda record: record.pod.start.created_s).drain
    if not drain.has_readiness_probe:
        message = (
            f"the container {drain.container} has no readinessProbe, so a new pod gets requests before its model has "
            "loaded, and the measured cold start is too short. Add a probe of the server's readiness endpoint"
        )
        return Finding("False", "NoReadinessProbe", message)
    if drain.pause_s == 0:
        message = (
            f"the container {drain.container} has no preStop pause, so a pod that is stopping rejects the requests "
            f"still routed to it. Add a lifecycle.preStop sleep of {_UNROUTING_S}s or more"
        )
        return Finding("False", "NoPreStopPause", message)
    finishing_s = _SLOS_TO_FINISH * latency_s
    needed_s = (drain.pause_s or 0.0) + finishing_s
    if drain.grace_s <= needed_s:
        message = (
            f"a stopping pod is killed after {format_duration(drain.grace_s)}, but its preStop pause and its last "
            f"requests may take {format_duration(needed_s)}. Raise terminationGracePeriodSeconds above that"
        )
        return Finding("False", "GracePeriodTooShort", message)
    if drain.shutdown is not None and drain.pause_s is not None:
        # A long preStop pause also lets requests finish. Older versions of vLLM have no other way.
        allowed_s = max(0.0, drain.pause_s - _UNROUTING_S) + drain.shutdown.timeout_s
        if allowed_s < finishing_s:
            pause_s = math.ceil(_UNROUTING_S + finishing_s - drain.shutdown.timeout_s)
            message = (
                f"a scale-down can cut off requests: the container {drain.container} gives running requests "
                f"{format_duration(drain.shutdown.timeout_s)} to finish when it stops, but one may take "
                f"{format_duration(finishing_s)}. Set the server's {drain.shutdown.flag} to {math.ceil(finishing_s)} "
                f"or more. If its version has no such flag, raise its lifecycle.preStop sleep to {pause_s}s"
            )
            return Finding("False", "ShutdownTimeoutTooShort", message)
    return Finding("True", "PodsDrain", f"{_DRAINS} single requests. {limit}" if limit else _DRAINS)


def steer_scale_down(kube: KubeClient, policy: PolicyRef, pods: Sequence[PodRecord], decision: Decision) -> None:
    """Marks the pods that should go. It is best effort, and the scale-down goes ahead either way."""
    costs = {record.pod.uid: record.deletion_cost for record in pods}
    unclaimed = [uid for uid in decision.removal_order if costs[uid] in (None, OWN_DELETION_COST)]
    # Pods that are not Ready go first, whatever their cost.
    leaving = set(unclaimed[: max(0, decision.ready_replicas - decision.desired_replicas)])
    for record in pods:
        cost = OWN_DELETION_COST if record.pod.uid in leaving else None
        if record.deletion_cost in (None, OWN_DELETION_COST) and record.deletion_cost != cost:
            try:
                kube.set_deletion_cost(policy.namespace, record, cost)
            except KubeError as error:
                _log.warning("cannot set the deletion cost of %s: %s", record.pod.name, error, extra=policy.log_fields)
                if error.status not in (404, 409):
                    return
