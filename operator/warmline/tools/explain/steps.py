"""The status's figures, set out as the steps from demand to the count."""

import re
from dataclasses import dataclass

from warmline.api.reasons import ConditionType, Reason
from warmline.api.spec import Spec
from warmline.api.status import LastDecision, Status
from warmline.core.explain import figure

_HEADROOM = {
    "Level": "how fast the load has risen recently",
    "Trend": "the load's upward trend",
    "DailyShape": "how the load rose at this time on earlier days",
    "RecentPeak": "the recent peak, which may return",
    "DeclaredSpike": "spec.spike",
    "ShortHistory": "a cautious guess, because there is little history yet",
}
# What stands between the count that is needed and the one that is set, where no condition says it.
_HELD_BY: dict[str, str] = {
    Reason.DEMAND: "limited until the next scrape confirms the higher load",
    Reason.QUEUE_PRESSURE: "no scale-down while requests queue",
    Reason.EXCESS_CAPACITY: "scaling down in steps, to the most replicas that were needed recently",
    Reason.STEADY: "no scale-down: one replica fewer would be only just enough",
    Reason.SCALE_DOWN_DELAYED: "no scale-down until fewer replicas have been enough for a while",
    Reason.LEARNING: "unchanged until enough traffic has been measured",
    Reason.LOADING_HISTORY: "unchanged until the history has been read from Prometheus",
    Reason.REPLICA_SHORTAGE: "the cluster is not starting more pods",
    Reason.UNEVEN_LOAD: "more replicas would not help while clients send nothing to idle pods",
    Reason.FALLBACK: "fallbackReplicas, as the metrics are missing",
    Reason.IDLE: "idle for long enough to scale to zero",
    Reason.AWAITING_ACTIVATOR: "idle; the last replica is removed once the activator can hold new requests",
    Reason.WOKEN: "a request came while the target was at zero",
}


@dataclass(frozen=True, slots=True)
class Step:
    name: str
    replicas: float | None
    detail: str


def unit_of(spec: Spec | None, status: Status) -> str:
    if spec and spec.server.generates_tokens:
        return "tokens/s"
    # Only a decision's message says whether a request is one item, and one made without signals does not.
    messages = [*(status.recent_decisions or ()), status.last_decision.message if status.last_decision else ""]
    return ["items/s", *re.findall(r"(?<= )(?:req|items)/s", " ".join(messages))][-1]


def steps_of(status: Status, unit: str) -> list[Step]:
    last, desired = status.last_decision, status.desired_replicas
    if last is None or desired is None or last.demand_items_per_second is None:
        return []
    steps = _load_steps(status, last, last.demand_items_per_second, unit)
    if last.queue_replicas is not None:
        pending = "" if last.pending_requests is None else f", with {last.pending_requests:.0f} requests waiting"
        steps.append(Step("queue", last.queue_replicas, f"to clear the queue, which puts the SLO at risk{pending}"))
    if last.sick_pods:
        steps.append(Step("sick pods", last.sick_pods, "one more for each pod that is stuck or slow"))
    if last.needed_replicas is not None and (last.demand_replicas is not None or last.queue_replicas is not None):
        steps.append(Step("needed", last.needed_replicas, _how_added(last, status.ready_replicas or 0)))
    steps.append(Step("decided", desired, _held_by(status, last, desired)))
    if (published := status.published_replicas) is not None:
        detour = "higher for a moment, because the HPA ignores a small change"
        steps.append(Step("published", published, "for the HPA or KEDA to follow" if published == desired else detour))
    return steps


def _load_steps(status: Status, last: LastDecision, demand: float, unit: str) -> list[Step]:
    if last.demand_replicas is None or status.capacity is None:
        return [Step("demand", None, f"{figure(demand)} {unit}; what a replica can serve is not known yet")]
    sized, others = last.sized_items_per_second, last.other_model_replicas or 0.0
    detail = (
        f"{figure(demand if sized is None else sized)} {unit} / {figure(status.capacity.items_per_second)} per replica"
    )
    if sized is not None:
        detail += "; brief peaks above this are left to the error budget"
    # The decision's message then gives the load as the queue shows it, and a second figure would confuse.
    if last.queue_replicas is not None and last.queue_replicas + (last.sick_pods or 0) == last.needed_replicas:
        detail = "for the measured load alone; the queue sets the count now"
    steps = [Step("demand", round(last.demand_replicas - others, 2), detail)]
    if others:
        steps.append(
            Step("other models", others, "their load on the same pods; a scale-up counts at most half of the replicas")
        )
    source = _HEADROOM.get(last.headroom_source or "", last.headroom_source)
    return [
        *steps,
        Step("headroom", last.headroom_replicas, f"in case the load rises while a replica starts; based on {source}"),
    ]


def _how_added(last: LastDecision, ready: int) -> str:
    if last.demand_replicas is None:
        text = "the replicas that the queue needs"
    else:
        uncounted = max(0.0, (last.other_model_replicas or 0.0) - ready / 2)
        total = last.demand_replicas - uncounted + (last.headroom_replicas or 0.0)
        text = f"{total:.2f} rounded up" if total >= 1 else f"{total:.2f}, rounded up to one"
        # The status's figures are rounded, and may fall on the other side of a whole number than the real sum.
        whole, for_load = round(total), (last.needed_replicas or 0) - (last.sick_pods or 0)
        if whole and abs(total - whole) < 0.015 and for_load != last.queue_replicas:
            text = f"just {'over' if for_load > whole else 'within'} {whole}, rounded up"
        if uncounted:
            text += f", with other models counted as {ready / 2:g}"
        if last.queue_replicas is not None:
            text = f"the larger of the queue's replicas and {text}"
    return f"{text}, plus the sick pods" if last.sick_pods else text


def _held_by(status: Status, last: LastDecision, desired: int) -> str:
    for each in status.conditions:
        if (each.type, each.status) == (ConditionType.SCALING_LIMITED, "True"):
            return each.message
    for each in status.conditions:
        if (each.type, each.status, each.reason) == (ConditionType.SCALING_ACTIVE, "False", last.reason):
            return f"held: {each.message}"
    if desired == last.needed_replicas and last.reason != Reason.AWAITING_ACTIVATOR:
        return "no limit applies"
    if last.reason == Reason.QUEUE_PRESSURE and desired < (last.needed_replicas or 0):
        return _HELD_BY[Reason.DEMAND]
    return _HELD_BY.get(last.reason, last.reason)
