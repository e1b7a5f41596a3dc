"""What the client sees and what Warmline says, a moment at a time."""

from dataclasses import dataclass

from e2e.demo import scenario
from e2e.testbed.api_client import Json
from e2e.testbed.load import Load, percentile_s
from e2e.testbed.policy import Policy

LATENCY_WINDOW_S = 10


@dataclass(frozen=True)
class Note:
    """An Event on the policy, or a new reason for holding."""

    reason: str
    message: str
    warning: bool = False

    @property
    def scaled(self) -> bool:
        return self.message.startswith("Scaled ")


@dataclass(frozen=True)
class Moment:
    elapsed_s: float
    rate: float
    replicas: int
    ready_replicas: int
    latency_s: float | None
    """The SLO's percentile at the client. None before any request has finished; infinite if too many failed."""
    decision: Note | None
    notes: tuple[Note, ...] = ()
    """What is new since the moment before."""


class Journal:
    """Tells each Event once, and a hold when its reason is new. Warmline posts no Event for a hold."""

    def __init__(self) -> None:
        self._told_events: set[str] = set()
        self._told_reasons: set[str] = set()

    def news(self, events: list[Json], decision: Note | None) -> tuple[Note, ...]:
        notes = [
            Note(event["reason"], event["message"], warning=event["type"] == "Warning")
            for event in events
            if event["metadata"]["uid"] not in self._told_events
        ]
        self._told_events.update(event["metadata"]["uid"] for event in events)
        if any(note.scaled for note in notes):
            self._told_reasons.clear()
        # Once between two scalings is enough: near a boundary, two reasons can take turns at every tick.
        if decision and not decision.scaled and decision.reason not in self._told_reasons:
            self._told_reasons.add(decision.reason)
            if decision.message not in (note.message for note in notes):
                notes.append(decision)
        return tuple(notes)


class Watch:
    def __init__(self, policy: Policy, load: Load, started_s: float) -> None:
        self._policy = policy
        self._load = load
        self._started_s = started_s
        self._journal = Journal()

    def look(self) -> Moment:
        report = self._load.report()
        workload = self._policy.workload.get()
        events = self._policy.events()
        last = self._policy.decision()
        decision = Note(last["reason"], last["message"]) if last else None
        recent = report.since(report.settled_s - LATENCY_WINDOW_S)
        replicas = workload["spec"]["replicas"]
        return Moment(
            elapsed_s=report.now_s - self._started_s,
            rate=report.rate,
            replicas=replicas,
            # A Deployment's status trails its spec on the way down.
            ready_replicas=min(replicas, workload["status"].get("readyReplicas", 0)),
            latency_s=percentile_s(recent, scenario.PERCENTILE) if recent else None,
            decision=decision,
            notes=self._journal.news(events, decision),
        )
