"""What the demo serves, and the load that it sends."""

from dataclasses import dataclass
from itertools import accumulate

from e2e.testbed.model import Model

NAMESPACE = "demo"
MODEL = Model(load_delay_s=10)
SLO_S = 0.6
PERCENTILE = 99
# A new policy has seen no rise yet, and this one starts faster than a single replica could cover.
MIN_WARM_REPLICAS = 2
MAX_REPLICAS = 10


@dataclass(frozen=True)
class Phase:
    """The load moves in a straight line from where the phase before left it."""

    name: str
    duration_s: float
    end_rate: float


PHASES = (
    Phase("quiet", 40, 10),
    Phase("rising", 90, 80),
    Phase("peak", 30, 80),
    Phase("falling", 30, 10),
    Phase("quiet again", 80, 10),
)
_ENDS_S = tuple(accumulate(phase.duration_s for phase in PHASES))

DURATION_S = _ENDS_S[-1]
PEAK_RATE = max(phase.end_rate for phase in PHASES)
LOAD_POINTS = ((0, PHASES[0].end_rate), *zip(_ENDS_S, (phase.end_rate for phase in PHASES), strict=True))


def phase_at(elapsed_s: float) -> Phase:
    return next((phase for phase, end_s in zip(PHASES, _ENDS_S, strict=True) if elapsed_s < end_s), PHASES[-1])
