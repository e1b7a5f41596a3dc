"""Whether the SLO is met, and the likely cause when it is not."""

import math
from collections.abc import Iterable
from enum import StrEnum

from warmline.api.duration import format_duration
from warmline.api.reasons import ConditionType, Reason
from warmline.api.spec import Mode, Spec
from warmline.api.status import Condition
from warmline.controller.outcome import Finding
from warmline.core.attainment import Attainment
from warmline.core.decision import Decision
from warmline.core.grant import Cut
from warmline.wording import format_count, format_share, listed

# Over a day's window, a new fault would take hours to show. So recent requests are also counted, and fade this fast.
_RECENT_S = 120.0
# Multiples of the allowed share of misses. The first is the usual slow burn rate; the gap keeps the condition steady.
_BURN_RATE_TO_WARN, _BURN_RATE_TO_CLEAR = 6.0, 2.0
# With a low percentile, those multiples could never be reached.
_MOST_BUDGET = 0.1
# Fewer misses than this may be chance, as among a new policy's first requests.
_FEWEST_MISSES = 5.0
# The cause that is named changes only when another has this many times its misses.
_LEAD_TO_REPLACE = 1.5


class Cause(StrEnum):
    """The reasons of a False `SLOMet`. No other condition has them, since alerts match on reasons."""

    MODEL_ERRORS = "ModelErrors"
    SLOW_MODEL = "SlowModel"
    NOT_SCALING = "NotScaling"
    NO_NODES = "NoNodes"
    BUDGET_FULL = "BudgetFull"
    AT_MAXIMUM = "AtMaximum"
    UNHEALTHY_PODS = "UnhealthyPods"
    SPIKE = "SpikeInColdStart"
    UNKNOWN = "CauseUnknown"


class _Misses:
    """Requests, and misses by cause, that fade with age."""

    def __init__(self) -> None:
        self.requests = 0.0
        self.by_cause: dict[Cause, float] = {}

    @property
    def count(self) -> float:
        return sum(self.by_cause.values())

    def fade(self, share_kept: float) -> None:
        self.requests *= share_kept
        self.by_cause = {cause: count * share_kept for cause, count in self.by_cause.items()}

    def add(self, requests: float, misses: float, cause: Cause) -> None:
        self.requests += requests
        self.by_cause[cause] = self.by_cause.get(cause, 0.0) + misses

    def main_cause(self, named: Cause | None) -> Cause:
        weights = {cause: count * (_LEAD_TO_REPLACE if cause is named else 1) for cause, count in self.by_cause.items()}
        return max(weights, key=weights.__getitem__, default=named or Cause.UNKNOWN)


class SloWatch:
    """One policy's `SLOMet` condition, and the counters that the burn-rate alerts read."""

    def __init__(self, conditions: Iterable[Condition] = ()) -> None:
        self.requests = self.misses = 0.0
        self._recent, self._in_window = _Misses(), _Misses()
        self._noted_at_s = -math.inf
        self._is_burning = False
        # As of the last misses of each cause, since the figures may be different by the time that it is named.
        self._details: dict[Cause, str] = {}
        reasons = {each.reason for each in conditions if each.type == ConditionType.SLO_MET}
        self._named = next((cause for cause in Cause if cause in reasons), None)

    def note(self, spec: Spec, decision: Decision, now_s: float) -> Finding:
        """Once a tick."""
        attainment, slo = decision.attainment, spec.slo
        if attainment is None:
            return Finding("Unknown", "NoRequests", "no request has been measured yet")
        if self._noted_at_s == -math.inf:
            # After a restart, the misses in the saved state keep the cause that the last operator named.
            self._in_window.add(attainment.requests, attainment.misses, self._named or Cause.UNKNOWN)
        elapsed_s, self._noted_at_s = now_s - self._noted_at_s, now_s
        if 0 < elapsed_s < math.inf:
            self._recent.fade(math.exp(-elapsed_s / _RECENT_S))
            self._in_window.fade(math.exp(-elapsed_s / slo.window_s))
        if (new := attainment.latest).start_s == now_s and elapsed_s:
            self._count(spec, decision, new.requests, min(new.requests, new.failures + new.late))

        burn_rate = _BURN_RATE_TO_CLEAR if self._is_burning else _BURN_RATE_TO_WARN
        most_misses = burn_rate * min(slo.miss_budget, _MOST_BUDGET) * self._recent.requests
        fewest = 1.0 if self._is_burning else _FEWEST_MISSES
        self._is_burning = self._recent.count > max(most_misses, fewest)
        return self._finding(spec, attainment)

    def _count(self, spec: Spec, decision: Decision, requests: float, misses: float) -> None:
        self.requests, self.misses = self.requests + requests, self.misses + misses
        cause, detail = _likely_cause(spec, decision, misses)
        self._recent.add(requests, misses, cause)
        self._in_window.add(requests, misses, cause)
        if misses > spec.slo.miss_budget * requests:
            self._details[cause] = detail

    def _finding(self, spec: Spec, attainment: Attainment) -> Finding:
        target, about = spec.slo.percentile / 100, "an estimated " * attainment.is_estimate
        so_far = (
            f"{about}{format_share(attainment.share)} of the requests in the SLO's window met it; "
            f"the target is {spec.slo.percentile:g}%"
        )
        if self._is_burning:
            now = f"{about}{self._recent.count / self._recent.requests:.0%} of recent requests missed the SLO"
            return self._missed(self._recent, f"{now}; {100 - spec.slo.percentile:g}% may")
        if attainment.share < target and attainment.misses >= _FEWEST_MISSES:
            return self._missed(self._in_window, f"only {so_far}")
        self._named = None
        if attainment.share < target:
            return Finding("Unknown", "TooFewRequests", f"{so_far}, but that is from too few requests to tell")
        if attainment.least_share < target:
            least = format_share(attainment.least_share)
            fix = "turn on the server's latency histograms or summaries, or set spec.gateway"
            return Finding("Unknown", "Uncertain", f"{so_far}, but it may be as low as {least}. To be sure, {fix}")
        return Finding("True", "Met", so_far)

    def _missed(self, misses: _Misses, figures: str) -> Finding:
        cause = self._named = misses.main_cause(self._named)
        return Finding("False", cause.value, f"{figures}. Likely cause: {self._details.get(cause, _PLAIN[cause])}")


_PLAIN = {
    Cause.MODEL_ERRORS: "the model returned errors, which more replicas cannot fix. See the pods' logs",
    Cause.SLOW_MODEL: "the model is too slow. Check the last rollout and the GPUs, or relax the SLO",
    Cause.NOT_SCALING: "Warmline was not setting the replicas. See the conditions Ready and SoleWriter",
    Cause.NO_NODES: "the cluster could not run the replicas that were ordered. Add GPU nodes, or check the quota",
    Cause.BUDGET_FULL: "the GPUBudget had no GPUs left for this policy. Raise its gpus, or this policy's priority",
    Cause.AT_MAXIMUM: "the load needed more replicas than maxReplicas allows. Raise maxReplicas",
    Cause.UNHEALTHY_PODS: "some pods were stuck, slow or given too few requests. See the condition PodsServeEvenly",
    Cause.SPIKE: "the load rose faster than new replicas could start. Raise minWarmReplicas, or declare spec.spike",
    Cause.UNKNOWN: "not known; no limit held the replicas back. Run warmline explain",
}


def _likely_cause(spec: Spec, decision: Decision, misses: float) -> tuple[Cause, str]:
    """What more replicas cannot fix comes first, then what kept them away."""
    current, capacity = decision.current_replicas, decision.capacity
    needed = decision.need.required if decision.need else 0
    if decision.attainment and decision.attainment.latest.errors > misses / 2:
        return Cause.MODEL_ERRORS, _PLAIN[Cause.MODEL_ERRORS]
    if capacity and not capacity.is_attainable and capacity.least_latency_s:
        alone = format_duration(capacity.least_latency_s)
        return (
            Cause.SLOW_MODEL,
            f"a request takes {alone} even on an idle replica. Speed the model up, or relax the SLO",
        )
    if needed > current and (lacking := _what_holds_back(spec, decision, needed)):
        return lacking
    if decision.slowed_by is not None:
        slower = f"the model became {decision.slowed_by:.1f} times slower"
        return Cause.SLOW_MODEL, f"{slower}. Check the last rollout and the GPUs"
    if sick := [*decision.outliers.names("stuck"), *decision.outliers.names("slow")]:
        return Cause.UNHEALTHY_PODS, f"stuck or slow pods ({listed(sick, 3)}). See their logs, or delete them"
    if decision.outliers.names("idle"):
        return Cause.UNHEALTHY_PODS, _PLAIN[Cause.UNHEALTHY_PODS]
    if decision.shortage is not None:
        return Cause.NO_NODES, _PLAIN[Cause.NO_NODES]
    if max(needed, current) > decision.ready_replicas:
        start = format_duration(decision.cold_start.duration_s)
        fix = "Raise minWarmReplicas, or declare spec.spike"
        return Cause.SPIKE, f"the load rose faster than new replicas could start ({start}). {fix}"
    return Cause.UNKNOWN, _PLAIN[Cause.UNKNOWN]


def _what_holds_back(spec: Spec, decision: Decision, needed: int) -> tuple[Cause, str] | None:
    running = format_count(decision.current_replicas, "replica")
    if spec.mode is Mode.SHADOW:
        advice = f"Warmline would run {decision.desired_replicas}. Set mode: Active to let it"
        return Cause.NOT_SCALING, f"the load needed more than the {running} that ran; {advice}"
    if spec.mode is Mode.PAUSED:
        return Cause.NOT_SCALING, f"the load needed more than {running}, and the policy is paused. Set mode: Active"
    if decision.reason is Reason.STANDING_DOWN:
        return Cause.NOT_SCALING, f"the load needed more than {running}, and {decision.note}"
    if decision.shortage is not None:
        return Cause.NO_NODES, _PLAIN[Cause.NO_NODES]
    if decision.reason is Reason.GPU_BUDGET and decision.grant and decision.grant.cut is not Cut.HEADROOM:
        return Cause.BUDGET_FULL, _PLAIN[Cause.BUDGET_FULL]
    # While replicas below the maximum are still starting, a higher maximum would not have helped yet.
    if decision.ready_replicas >= spec.max_replicas:
        return Cause.AT_MAXIMUM, f"the load needed {needed} replicas, and maxReplicas is {spec.max_replicas}. Raise it"
    return None
