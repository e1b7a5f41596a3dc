"""The decision's result. Status, events, metrics and logs all show this one value."""

from dataclasses import dataclass

from warmline.api.reasons import Reason
from warmline.core.attainment import Attainment
from warmline.core.capacity.estimate import Capacity
from warmline.core.cold_start import ColdStart
from warmline.core.engine import EngineReading
from warmline.core.explain import explain_need
from warmline.core.grant import Claim, Grant
from warmline.core.limits.floor import Floor
from warmline.core.limits.supply import Shortage
from warmline.core.need import Need
from warmline.core.observation import SignalProblem, WakeReading
from warmline.core.pods.outliers import Outliers
from warmline.core.token_report import TokenReport


@dataclass(frozen=True, slots=True)
class Decision:
    current_replicas: int
    ready_replicas: int
    desired_replicas: int
    reason: Reason
    note: str
    signal_problem: SignalProblem | None
    # None when there are no usable signals.
    need: Need | None
    capacity: Capacity | None
    cold_start: ColdStart
    lead_s: float
    # Two parts of the lead time: the metric store's delay, and the time that an HPA takes to follow the count.
    delay_s: float
    follow_s: float
    pending_requests: float | None
    busy_share: float | None
    engine: EngineReading | None
    attainment: Attainment | None
    # How many times slower the model has recently become.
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
        arithmetic = "" if self.need is None else "; ".join(explain_need(self.need, self.cold_start, self.tokens))
        # A hold is explained by what holds it, and a change by its arithmetic.
        is_hold = self.desired_replicas == self.current_replicas
        first, second = (self.note, arithmetic) if is_hold else (arithmetic, self.note)
        return f"{head}: {first}. {_capitalised(second)}" if first and second else f"{head}: {first or second}"


def _capitalised(text: str) -> str:
    """A field's name, such as maxReplicas, keeps its spelling."""
    word = text.partition(" ")[0].rstrip(",:")
    return text[0].upper() + text[1:] if word.isalpha() and word.islower() else text
