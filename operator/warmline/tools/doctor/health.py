"""Whether exactly one operator serves a namespace, and one of its pods leads."""

import time
from collections.abc import Sequence
from contextlib import suppress

from warmline.controller.leadership import LEASE_S
from warmline.controller.policy import Policy
from warmline.kube.installation import Operator, failing_pod, read_leader
from warmline.kube.transport import KubeError, Transport
from warmline.tools.doctor.findings import Subject, waits_for
from warmline.tools.doctor.reports import Report
from warmline.tools.validate.check import Check
from warmline.wording import listed

# A leader renews every 2 s, and a standby takes a free Lease within 1 s.
_LOOKS, _BETWEEN_LOOKS_S = 10, 0.5


def check_absence(
    namespace: str | None, policies: Sequence[Policy], operators: Sequence[Operator], *, saw_all: bool
) -> Check:
    """For policies, or a namespace, that none of the operators in sight serves."""
    subject = Subject("operator")
    names = [namespace] if namespace else sorted({policy.ref.namespace for policy in policies})
    place = f"namespace {listed(names, 3)}" if names else "this cluster"
    others = "".join(f"; {each} watches only {listed(each.watched, 10)}" for each in operators)
    fix = f"add {listed(names, 3)} to the chart's watchNamespaces" if operators else "install the chart"
    if not saw_all:
        why = f"no operator of {place} is among the Deployments that you may list{others}"
        return subject.unknown("operator", why)
    # One that runs from a kubeconfig has no Deployment.
    if not operators and any(Report(policy, time.time()).is_current for policy in policies):
        return subject.unknown("operator", "no Deployment of the chart's is here, but something reported lately")
    return subject.fault("operator", f"no operator serves {place}{others}", fix)


def find_overlap(subject: Subject, operator: Operator, others: Sequence[Operator]) -> Check | None:
    for other in others:
        shares = not other.watched or any(map(operator.serves, other.watched))
        if shares and operator.replicas and other.replicas and (other.lease != operator.lease or not other.lease):
            fix = "uninstall one, or give each its own watchNamespaces"
            return subject.fault("operator", f"the operator {other} serves the same policies", fix)
    return None


def check_health(
    transport: Transport, subject: Subject, operator: Operator, earlier: Check | None
) -> tuple[Check, float | None]:
    """With the time on the leader's clock. `earlier` is a fault that may be why the operator does not work."""
    place = f"-n {operator.namespace} deployment/{operator.name}"
    pods = f"{operator.ready_replicas} of {operator.replicas} pods are Ready"
    if not operator.replicas:
        return subject.fault("operator", "it is scaled to zero", f"run `kubectl scale {place} --replicas=2`"), None
    trouble = None if operator.ready_replicas else pods
    # A new pod may fail while the old ones, with the old settings, go on.
    with suppress(KubeError):
        trouble = failing_pod(transport, operator) or trouble
    if trouble is None and operator.lease is None:
        return subject.ok("operator", f"{pods}, with no Lease"), None
    if trouble is None and operator.lease is not None:
        try:
            leader = _live_leader(transport, *operator.lease)
        except KubeError as error:
            return subject.refused("operator", f"read its Lease; {pods}", error), None
        if leader:
            return subject.ok("operator", f"{pods}, and {leader[0]} leads"), leader[1]
        trouble = f"no pod renews the Lease {'/'.join(operator.lease)}, so nothing is scaled"
    if earlier:
        return subject.unknown("operator", f"{trouble}; {waits_for(earlier)}"), None
    return subject.fault("operator", str(trouble), f"see `kubectl logs {place}`, and its pods' events"), None


def _live_leader(transport: Transport, namespace: str, name: str) -> tuple[str, float] | None:
    first = read_leader(transport, namespace, name)
    if first and abs(time.time() - first[1]) < LEASE_S:
        return first
    # This machine's clock may be off, so only a Lease that stands still has lapsed.
    for _ in range(_LOOKS):
        time.sleep(_BETWEEN_LOOKS_S)
        if (latest := read_leader(transport, namespace, name)) and latest != first:
            return latest
    return None
