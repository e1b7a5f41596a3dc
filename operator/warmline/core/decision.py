"""The decision's result. Status, events, metrics and logs all show this one value."""

from dataclasses import dataclass

from warmline.api.duration import format_duration
from warmline.api.reasons import Reason
from warmline.core.attainment import Attainment
from warmline.core.capacity.estimate import Capacity
from warmline.core.cold_start import ColdStart
from warmline.core.engine import EngineReading
from warmline.core.grant import Claim, Grant
from warmline.core.limits.floor import Floor
from warmline.core.limits.supply import Shortage
from warmline.core.need import Need
from warmline.core.observation import Doubt, WakeReading
from warmline.core.pods.outliers import Outliers
from warmline.core.queues.pressure import QueuePressure
from warmline.core.latency import WORDING
from warmline.core.token_report import TokenReport

_SOURCE_WORDING = {
    "DeclaredSpike": "the declared spike and ",
    "DailyShape": "the daily shape and ",
    "RecentPeak": "the recent peak and ",
}
_COLD_START_WORDING = {
    "Default": "a cold start assumed to be {} until one is measured",
    "Guess": "a cold start guessed at {}",
    "LowerBound": "a cold start of at least {}",
}


@dataclass(frozen=True, slots=True)
class Decision:
    current_replicas: int
    ready_replicas: int
    desired_replicas: int
    reason: Reason
    note: str
    doubt: Doubt | None
    # None when there are no usable signals.
    need: Need | None
    capacity: Capacity | None
    cold_start: ColdStart
    lead_s: float
    pending_requests: float | None
    busy_share: float | None
    engine: EngineReading | None
    attainment: Attainment | None
    # How many times slower the model has lately become.
    slowed_by: float | None
    shortage: Shortage | None
    outliers: Outliers
    # The pending count at which the server has been seen to refuse requests.
    queue_cap: float | None
    lacks_pending_gauge: bool
    floor: Floor
    wake: WakeReading | None
    claim: Claim
    grant: Grant | None
    gpus_per_replica: float | None
    # For a server that generates tokens.
    tokens: TokenReport | None = None
    # On a scale-down, the UIDs of the Ready pods, least useful first.
    removal_order: tuple[str, ...] = ()

    @property
    def has_bottleneck_outside_gpu(self) -> bool:
        return self.engine is not None and self.engine.queued_idle_at_s is not None

    def explain(self, verb: str = "Scaled") -> str:
        """One line with the arithmetic. `verb` says what became of a change: "Scaled", "Would scale"."""
        head = f"Holding at {self.current_replicas}"
        if self.desired_replicas != self.current_replicas:
            head = f"{verb} {self.current_replicas} -> {self.desired_replicas}"
        parts = []
        if self.need is not None:
            unit = "req/s" if self.need.demand.items_per_request < 1.005 else "tokens/s" if self.tokens else "items/s"
            parts = [_explain_queue(self.need, unit), _explain_demand(self.need, self.cold_start, unit, self.tokens)]
        # A hold is explained by what holds it, and a change by its arithmetic.
        parts.insert(0 if self.desired_replicas == self.current_replicas else len(parts), self.note)
        return f"{head}: {'; '.join(filter(None, parts))}"


def _explain_demand(need: Need, cold_start: ColdStart, unit: str, tokens: TokenReport | None) -> str:
    demand, rate = need.demand, need.replica_items_per_s
    if rate is None:
        return "" if need.pressure else f"demand is {figure(demand.items_per_s)} {unit}"
    base = need.headroom.base_items_per_s
    limit = f" (set by {WORDING[tokens.binding]})" if tokens and tokens.binding else ""
    text = f"{figure(base)} {unit} / {figure(rate)} a replica{limit} = {base / rate:.1f}"
    if base < 0.995 * demand.items_per_s:
        text = f"the error budget covers {figure(demand.items_per_s)} {unit} for now; {text}"
    if demand.other_replicas >= 0.05:
        text += f", + {demand.other_replicas:.1f} for other models"
    if need.sick_pods:
        text += f", + {need.sick_pods} for wedged or slow pods"
    wording = _COLD_START_WORDING.get(cold_start.source, "a {} cold start")
    # After a fall, it is the forecast's memory that keeps the replicas.
    has_fallen = need.headroom.items_per_s > base
    wording = _SOURCE_WORDING.get(need.headroom.source, "the recent demand and " if has_fallen else "") + wording
    return (
        f"{text}, + {need.headroom_replicas:.1f} headroom for {wording.format(format_duration(cold_start.duration_s))}"
    )


def _explain_queue(need: Need, unit: str) -> str:
    pressure: QueuePressure | None = need.pressure
    if pressure is None:
        return ""
    pending = "no pending gauge" if pressure.pending is None else f"{pressure.pending:.0f} pending"
    if pressure.refused_share:
        pending += f", at the cap, which is taken to refuse {pressure.refused_share:.0%}"
    offered = f"{figure(need.demand.items_per_s / (1 - pressure.refused_share))} {unit}"
    cause = pressure.cause or f"requests queue for {format_duration(pressure.mean_queue_s)}"
    return (
        f"{cause} ({pending}), so {offered} / "
        f"{figure(pressure.held_items_per_s)} a queueing replica = {pressure.demand_replicas:.1f}, "
        f"+ {pressure.backlog_replicas:.1f} for the backlog"
    )


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"
