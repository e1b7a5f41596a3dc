"""The cold start that a backtest gives its simulated pods."""

from collections.abc import Sequence

from warmline.api.spec import Spec
from warmline.core.cold_start import ColdStart, StartLog, estimate_cold_start, record_starts
from warmline.core.observation import Pod
from warmline.prometheus.client import Prometheus, PrometheusError
from warmline.prometheus.history import kube_state
from warmline.prometheus.scope import Scope


def find_cold_start(
    prometheus: Prometheus, namespace: Scope, spec: Spec, live: Sequence[Pod], since_s: int, now_s: int
) -> ColdStart:
    """As the operator reckons it: from the recorded starts, or else the live pods', or else the policy."""
    target, span_s, started = spec.scale_target_ref, now_s - since_s, []
    try:
        owners = kube_state.read_owners(prometheus.query(kube_state.owners_query(namespace, target, span_s)), target)
        if owners.own:
            answer = prometheus.query(kube_state.starts_query(namespace, owners, span_s))
            started = kube_state.read_starts(answer, owners, live)
    except PrometheusError:
        # The live pods will do, and the answer says how many starts it rests on.
        started = []
    log = record_starts(StartLog(updated_at_s=0.0), tuple(started), now_s)
    if not log.starts:
        log = record_starts(StartLog(), tuple(live), now_s)
    # What pods took counts before what the policy fixes, as the replayed policy still has its own figure.
    return estimate_cold_start(log, spec.model_copy(update={"cold_start": None}) if log.starts else spec, now_s)
