"""Whether the SLO is met, and the likely cause when it is not."""

import math
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from warmline.api.duration import format_duration
from warmline.api.reasons import ConditionType, Reason
from warmline.api.spec import Mode, Spec
from warmline.api.status import Condition
from warmline.controller.outcome import Finding
from warmline.core.attainment import Attainment
from warmline.core.decision import Decision
from warmline.core.grant import Cut
from warmline.wording import format_count, format_number, format_share, listed

# A new problem would take hours to show in a 24h window. So recent requests are counted too, with this decay time.
_RECENT_S = 120.0
# Multiples of the allowed share of misses. 6 is the usual slow burn rate. The lower one to clear prevents flapping.
_BURN_RATE_TO_WARN, _BURN_RATE_TO_CLEAR = 6.0, 2.0
# Caps the allowed share that they multiply. With a percentile of 50, six times the allowed share would be 300%.
_MOST_BUDGET = 0.1
# Fewer misses than this may be chance, as among a new policy's first requests.
_FEWEST_MISSES = 5.0
# The reported cause changes only when another has this many times its misses.
_LEAD_TO_REPLACE = 1.5
# A known cause of a good part of the misses helps more than "not known" for the rest.
_UNKNOWN_WEIGHT = 0.25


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


class _Diagnosis(NamedTuple):
    cause: Cause
    what: str
    fix: str


class _Misses:
    """Exponentially decaying counts of requests, and of misses by cause."""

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
        if Cause.UNKNOWN in weights:
            weights[Cause.UNKNOWN] *= _UNKNOWN_WEIGHT
        return max(weights, key=weights.__getitem__, default=named or Cause.UNKNOWN)


class SloWatch:
    """One policy's `SLOMet` condition, and the counters that the burn-rate alerts read."""

    def __init__(self, conditions: Iterable[Condition] = ()) -> None:
        self.requests = self.misses = 0.0
        self._recent, self._in_window = _Misses(), _Misses()
        self._noted_at_s = -math.inf
        self._is_burning = False
        # From each cause's last misses. They hold only for `_spec`: an edit may have applied the fix.
        self._diagnoses: dict[Cause, _Diagnosis] = {}
        self._spec: Spec | None = None
        reasons = {each.reason for each in conditions if each.type == ConditionType.SLO_MET}
        self._named = next((cause for cause in Cause if cause in reasons), None)

    def note(self, spec: Spec, decision: Decision, now_s: float, obstacle: str | None = None) -> Finding:
        """Call once per tick. `obstacle` says why the chosen count is not being applied, if it is not."""
        if spec is not self._spec and spec != self._spec:
            self._diagnoses = {}
        self._spec = spec
        attainment, slo = decision.attainment, spec.slo
        if attainment is None:
            return Finding("Unknown", "NoRequests", "no request has been measured against the SLO yet")
        new = attainment.latest if attainment.latest.start_s == now_s != self._noted_at_s else None
        new_requests, new_misses = (new.requests, min(new.requests, new.failures + new.late)) if new else (0.0, 0.0)
        if self._noted_at_s == -math.inf:
            # After a restart, the misses in the saved state keep the cause that the last operator named.
            earlier = max(0.0, attainment.requests - new_requests), max(0.0, attainment.misses - new_misses)
            self._in_window.add(*earlier, self._named or Cause.UNKNOWN)
        elapsed_s, self._noted_at_s = now_s - self._noted_at_s, now_s
        if 0 < elapsed_s < math.inf:
            self._recent.fade(math.exp(-elapsed_s / _RECENT_S))
            self._in_window.fade(math.exp(-elapsed_s / slo.window_s))
        if new:
            self._count(spec, new_requests, new_misses, _diagnose(spec, decision, new_misses, obstacle))
        burn_rate = _BURN_RATE_TO_CLEAR if self._is_burning else _BURN_RATE_TO_WARN
        most_misses = burn_rate * min(slo.miss_budget, _MOST_BUDGET) * self._recent.requests
        fewest = 1.0 if self._is_burning else _FEWEST_MISSES
        self._is_burning = self._recent.count > max(most_misses, fewest)
        return self._finding(spec, attainment)

    def _count(self, spec: Spec, requests: float, misses: float, diagnosis: _Diagnosis) -> None:
        self.requests, self.misses = self.requests + requests, self.misses + misses
        self._recent.add(requests, misses, diagnosis.cause)
        self._in_window.add(requests, misses, diagnosis.cause)
        if misses > spec.slo.miss_budget * requests:
            self._diagnoses[diagnosis.cause] = diagnosis

    def _finding(self, spec: Spec, attainment: Attainment) -> Finding:
        target, about = spec.slo.percentile / 100, "an estimated " * attainment.is_estimate
        so_far = (
            f"{about}{format_share(attainment.share)} of requests have met the SLO, "
            f"and the target is {spec.slo.percentile:g}%"
        )
        recent = self._recent
        if self._is_burning:
            now = f"{about}{format_number(100 * recent.count / recent.requests, 2)}% of recent requests missed the SLO"
            return self._missed(recent, f"{now}, which allows {100 - spec.slo.percentile:g}%")
        if attainment.share < target and attainment.misses >= _FEWEST_MISSES:
            has_recovered = recent.requests >= 1 and recent.count <= spec.slo.miss_budget * recent.requests
            return self._missed(self._in_window, f"only {so_far}" + ". Recent requests meet it again" * has_recovered)
        self._named = None
        if attainment.share < target:
            return Finding("Unknown", "TooFewRequests", f"{so_far}, but there have been too few requests to tell")
        if attainment.least_share < target:
            least = format_share(attainment.least_share)
            fix = "turn on the server's latency histograms or summaries, or set spec.gateway"
            return Finding("Unknown", "Uncertain", f"{so_far}, but it may be as low as {least}. To be sure, {fix}")
        return Finding("True", "Met", so_far)

    def _missed(self, misses: _Misses, figures: str) -> Finding:
        cause = self._named = misses.main_cause(self._named)
        known = self._diagnoses.get(cause)
        why = f"{known.what}. {known.fix}" if known else _CAUSES[cause]
        return Finding("False", cause.value, f"{figures}. Likely cause: {why}")


# Without figures or advice, so that they are still true after a restart or an edit of the policy.
_CAUSES = {
    Cause.MODEL_ERRORS: "the model returned errors, which more replicas cannot fix",
    Cause.SLOW_MODEL: "the model was too slow",
    Cause.NOT_SCALING: "Warmline was not setting the replicas",
    Cause.NO_NODES: "the cluster could not schedule all of the replicas",
    Cause.BUDGET_FULL: "the GPUBudget had no GPUs left for this policy",
    Cause.AT_MAXIMUM: "the load needed more replicas than maxReplicas allowed",
    Cause.UNHEALTHY_PODS: "some pods were stuck, slow or given too few requests",
    Cause.SPIKE: "the load rose faster than new replicas could start",
    Cause.UNKNOWN: "not known",
}


def _plain(cause: Cause, fix: str) -> _Diagnosis:
    return _Diagnosis(cause, _CAUSES[cause], fix)


_NO_NODES = _plain(Cause.NO_NODES, "Add GPU nodes, or check the namespace's ResourceQuota")


def _diagnose(spec: Spec, decision: Decision, misses: float, obstacle: str | None) -> _Diagnosis:
    """Checks first for what more replicas cannot fix, and then for what prevented more replicas."""
    current = decision.current_replicas
    needed = max(decision.need.required if decision.need else 0, decision.desired_replicas)
    if decision.reason is Reason.SCALING_DISABLED:
        return _Diagnosis(Cause.NOT_SCALING, "someone scaled the target to zero", "Scale it up to resume autoscaling")
    if own := _fault_of_model(decision, misses):
        return own
    if needed > current and (limit := _what_limits(spec, decision, needed, obstacle)):
        return limit
    if decision.slowed_by is not None:
        what = f"the model became {decision.slowed_by:.1f} times slower"
        return _Diagnosis(Cause.SLOW_MODEL, what, "Check the last rollout and the GPUs")
    if sick := [*decision.outliers.names("stuck"), *decision.outliers.names("slow")]:
        what = f"stuck or slow pods ({listed(sick, 3)})"
        return _Diagnosis(Cause.UNHEALTHY_PODS, what, "See their logs, or delete them")
    if decision.outliers.names("idle"):
        what = "requests were not spread evenly over the pods"
        return _Diagnosis(Cause.UNHEALTHY_PODS, what, "See the condition PodsServeEvenly")
    if decision.shortage is not None:
        return _NO_NODES
    if max(needed, current) > decision.ready_replicas:
        what = f"{_CAUSES[Cause.SPIKE]} (a cold start takes {format_duration(decision.cold_start.duration_s)})"
        if not spec.mode.sets_count or decision.reason is Reason.STANDING_DOWN:
            return _Diagnosis(
                Cause.SPIKE, what, "Warmline does not set the replicas now, so keep more running yourself"
            )
        return _Diagnosis(Cause.SPIKE, what, "Raise minWarmReplicas, or declare spec.spike")
    return _plain(Cause.UNKNOWN, "Warmline saw no shortage of replicas. Run warmline explain")


def _fault_of_model(decision: Decision, misses: float) -> _Diagnosis | None:
    capacity = decision.capacity
    if decision.attainment and decision.attainment.latest.errors > misses / 2:
        return _plain(Cause.MODEL_ERRORS, "See the pods' logs")
    if capacity and not capacity.is_attainable and capacity.least_latency_s:
        what = f"a request takes {format_duration(capacity.least_latency_s)} even on an idle replica"
        return _Diagnosis(Cause.SLOW_MODEL, what, "Make the model faster, or relax the SLO")
    if decision.tokens and (names := [f"slo.{o.name}" for o in decision.tokens.objectives if not o.is_attainable]):
        what = f"even a lightly loaded replica misses {' and '.join(names)}"
        return _Diagnosis(Cause.SLOW_MODEL, what, "Use more or faster GPUs per replica, or relax the SLO")
    return None


def _what_limits(spec: Spec, decision: Decision, needed: int, obstacle: str | None) -> _Diagnosis | None:
    current, desired = decision.current_replicas, decision.desired_replicas
    too_few = f"the load needed more than the {format_count(current, 'replica')} that ran"
    if decision.shortage is not None:
        return _NO_NODES
    if spec.mode is Mode.SHADOW:
        what = f"{too_few}, and the policy is in Shadow mode"
        if desired > current:
            return _Diagnosis(Cause.NOT_SCALING, what, f"Set mode: Active, and Warmline scales to {desired}")
        if current >= spec.max_replicas:
            return _Diagnosis(Cause.NOT_SCALING, what, f"Raise maxReplicas to {needed} or more, and set mode: Active")
        return _Diagnosis(Cause.NOT_SCALING, what, "Add replicas yourself, or see the condition ScalingLimited")
    if spec.mode is Mode.PAUSED:
        return _Diagnosis(Cause.NOT_SCALING, f"{too_few}, and the policy is paused", "Change spec.mode to resume")
    if decision.reason is Reason.STANDING_DOWN:
        return _Diagnosis(Cause.NOT_SCALING, f"{too_few}, and {decision.note}", "See the condition SoleWriter")
    if obstacle is not None:
        return _Diagnosis(Cause.NOT_SCALING, f"{too_few}, and {obstacle}", "See the condition Ready")
    if decision.reason is Reason.GPU_BUDGET and decision.grant and decision.grant.cut is not Cut.HEADROOM:
        return _plain(Cause.BUDGET_FULL, "Raise the budget's gpus, or this namespace's priority in it")
    # While replicas below the maximum are still starting, a higher maximum would not have helped yet.
    if decision.ready_replicas >= spec.max_replicas:
        what = f"the load needed {needed} replicas, and maxReplicas is {spec.max_replicas}"
        return _Diagnosis(Cause.AT_MAXIMUM, what, "Raise maxReplicas")
    return None
