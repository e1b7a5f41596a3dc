"""All that is to be said of one policy at one moment."""

from collections.abc import Sequence
from dataclasses import dataclass

from warmline.api.spec import Spec
from warmline.api.status import Status
from warmline.controller.policy import Policy
from warmline.controller.report.status import status_age_s
from warmline.kube.cluster import spell
from warmline.kube.transport import Body
from warmline.tools.explain.problems import Freshness, Problem, judge_freshness, unhealthy
from warmline.tools.explain.steps import Step, steps_of, unit_of

_MOST_EVENTS = 5


@dataclass(frozen=True, slots=True)
class Happening:
    time: str
    reason: str
    message: str


@dataclass(frozen=True, slots=True)
class Explanation:
    namespace: str
    name: str
    # None if this version cannot read it.
    spec: Spec | None
    target: str | None
    status: Status
    now_s: float
    age_s: float | None
    freshness: Freshness
    unit: str
    steps: list[Step]
    problems: list[Problem]
    # Oldest first.
    recent: list[Happening]


def explain_policy(policy: Policy, events: Sequence[Body], now_s: float) -> Explanation:
    spec, status = policy.spec if isinstance(policy.spec, Spec) else None, policy.status
    target = spell(spec.scale_target_ref) if spec else None
    freshness, doubt = judge_freshness(policy, now_s, target or "the target")
    age, unit = status_age_s(status, now_s), unit_of(spec, status)
    return Explanation(
        namespace=policy.ref.namespace,
        name=policy.ref.name,
        spec=spec,
        target=target,
        status=status,
        now_s=now_s,
        age_s=None if age is None else round(max(0.0, age)),
        freshness=freshness,
        unit=unit,
        steps=steps_of(status, unit),
        problems=([doubt] if doubt else []) + unhealthy(policy, target or "the target"),
        recent=_recent(status, events),
    )


def _recent(status: Status, events: Sequence[Body]) -> list[Happening]:
    """The changes of the count that the status keeps, and the latest Events besides."""
    kept = [Happening(*[*line.split(" ", 2), "", ""][:3]) for line in status.recent_decisions or ()]
    told = [
        Happening(each.get("lastTimestamp") or "", each.get("reason") or "", each.get("message") or "")
        for each in events
        if (each.get("source") or {}).get("component") == "warmline"
    ]
    others = [each for each in told if not any(_is_same(each, line) for line in kept)]
    return sorted([*kept, *sorted(others, key=lambda each: each.time)[-_MOST_EVENTS:]], key=lambda each: each.time)


def _is_same(event: Happening, kept: Happening) -> bool:
    return event.time == kept.time and event.message.startswith(kept.message.removesuffix("..."))
