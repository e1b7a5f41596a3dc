"""What the demo serves, and the load that it sends."""

from dataclasses import dataclass, replace
from itertools import accumulate

from e2e.testbed.model import WITH_KNEE_AND_GAPS

NAMESPACE = "demo"
MODEL = replace(WITH_KNEE_AND_GAPS, load_delay_s=10)
SLO_S = 0.6
PERCENTILE = 99
MIN_WARM_REPLICAS = 1
MAX_REPLICAS = 10


@dataclass(frozen=True)
class Phase:
    """The load moves in a straight line from where the phase before left it."""

    name: str
    duration_s: float
    end_rate: float


# A replica that is ordered now serves in some 20 s. In that time the load grows by half at most, and by less than one
# replica's capacity, so an autoscaler that sees the trend can keep up.
PHASES = (
    Phase("quiet", 30, 10),
    Phase("rising", 60, 22),
    Phase("rising", 65, 55),
    Phase("peak", 25, 55),
    Phase("falling", 25, 10),
    Phase("quiet again", 75, 10),
)
_ENDS_S = tuple(accumulate(phase.duration_s for phase in PHASES))

DURATION_S = _ENDS_S[-1]
PEAK_RATE = max(phase.end_rate for phase in PHASES)
LOAD_POINTS = ((0, PHASES[0].end_rate), *zip(_ENDS_S, (phase.end_rate for phase in PHASES), strict=True))


def phase_at(elapsed_s: float) -> Phase:
    return next((phase for phase, end_s in zip(PHASES, _ENDS_S, strict=True) if elapsed_s < end_s), PHASES[-1])
