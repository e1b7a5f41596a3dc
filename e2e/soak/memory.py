"""Whether the operators' memory is flat. Only the processes that are alive at the end have lived long enough to say."""

from dataclasses import dataclass
from statistics import median

from e2e.soak.leadership import leader_at
from e2e.soak.record import Record

FLAT_MIB = 2.0
# Of the run. A shorter life says too little.
LEAST_LIFE_SHARE = 0.25


@dataclass(frozen=True)
class Growth:
    is_leader: bool
    life_s: float
    early_mib: float
    late_mib: float

    @property
    def mib(self) -> float:
        return self.late_mib - self.early_mib


def growths(record: Record) -> list[Growth]:
    """For each pod's last process, the medians of the second and the last quarter of its life. The first is warm-up."""
    found = []
    # A process that still waits for the API server has not begun to warm up.
    readings = [reading for reading in record.readings if reading.last_tick_s is not None]
    for pod, last in {reading.pod: reading for reading in readings}.items():
        life = [reading for reading in readings if (reading.pod, reading.started_s) == (pod, last.started_s)]
        resident_mib, quarter = [reading.resident_mib for reading in life], len(life) // 4
        if quarter:
            early_mib, late_mib = median(resident_mib[quarter : 2 * quarter]), median(resident_mib[-quarter:])
            is_leader = leader_at(record, record.ended_s) == pod
            found.append(Growth(is_leader, last.time_s - life[0].time_s, early_mib, late_mib))
    return sorted(found, key=lambda growth: not growth.is_leader)
