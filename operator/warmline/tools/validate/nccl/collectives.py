"""Each collective's bus factor, and which collective on how many ranks a run's figures are those of."""

import heapq
import re
from collections.abc import Sequence
from dataclasses import dataclass

from warmline.tools.validate.nccl.run import NcclRun, Timing

# Beyond the rounding of what is printed.
_TOLERANCE = 1e-4
_TYPE_BYTES = {"char": 1, "uchar": 1, "half": 2, "int": 4, "uint": 4, "float": 4, "double": 8}


@dataclass(frozen=True, slots=True)
class Collective:
    name: str
    # How many times each rank sends all but its own share; 0 where the whole message crosses one link once.
    passes: int
    # What its rows show: an operation, a root, and a check of the in-place half. None where versions differ.
    reduces: bool | None
    has_root: bool
    checks_in_place: bool = True

    def bus_factor(self, ranks: int) -> float:
        return self.passes * (ranks - 1) / ranks if self.passes else 1.0

    @property
    def formula(self) -> str:
        return ("1", "(n-1)/n", "2(n-1)/n")[self.passes]


COLLECTIVES = (
    Collective("all_reduce", 2, reduces=True, has_root=False),
    Collective("reduce_scatter", 1, reduces=True, has_root=False),
    Collective("all_gather", 1, reduces=False, has_root=False),
    Collective("alltoall", 1, reduces=False, has_root=False, checks_in_place=False),
    Collective("hypercube", 1, reduces=False, has_root=False),
    Collective("gather", 1, reduces=False, has_root=True),
    Collective("scatter", 1, reduces=False, has_root=True),
    Collective("reduce", 0, reduces=True, has_root=True),
    Collective("broadcast", 0, reduces=False, has_root=True),
    Collective("sendrecv", 0, reduces=None, has_root=False, checks_in_place=False),
)


def collective_called(name: str | None) -> Collective | None:
    """Also as a program is called: `build/all_reduce_perf_mpi`, or `AllReduce`."""
    plain = re.sub(r"[-_]|perf.*", "", (name or "").lower().rpartition("/")[2])
    return next((each for each in COLLECTIVES if each.name.replace("_", "") == plain), None)


def agrees(timing: Timing, factor: float) -> bool:
    """Whether the printed busbw is size / time x factor. The printed algbw is no guide: its meaning has changed."""
    if not timing.time_s.value:
        return True
    moved_gb, time_s, busbw = timing.size_bytes * factor / 1e9, timing.time_s, timing.busbw_gbps
    least_gb = (busbw.value - busbw.slack) * max(time_s.value - time_s.slack, 0) * (1 - _TOLERANCE)
    return least_gb <= moved_gb <= (busbw.value + busbw.slack) * (time_s.value + time_s.slack) * (1 + _TOLERANCE)


def clearest(timings: Sequence[Timing]) -> list[Timing]:
    """The few whose factor rounding blurs least."""

    def blur(timing: Timing) -> float:
        busbw = timing.busbw_gbps
        return timing.time_s.slack / timing.time_s.value + busbw.slack / max(busbw.value, timing.algbw_gbps.value, 1e-9)

    return heapq.nsmallest(5, (each for each in timings if each.size_bytes and each.time_s.value), key=blur)


def printed_factor(sample: Sequence[Timing]) -> float:
    factors = sorted(each.busbw_gbps.value * each.time_s.value * 1e9 / each.size_bytes for each in sample)
    return factors[len(factors) // 2]


def fits(sample: Sequence[Timing], factor: float) -> bool:
    return 2 * sum(agrees(each, factor) for each in sample) > len(sample)


def candidates(run: NcclRun, sample: Sequence[Timing]) -> list[Collective]:
    """Those whose rows would have these columns."""
    first, shares = sample[0], _shares(sample[0])
    checked = {each.in_place for each in run.timings if each.error is not None}
    both_halves = any(each.in_place for each in run.timings)
    return [
        each
        for each in COLLECTIVES
        if each.reduces in (None, first.reduces)
        and each.has_root == first.has_root
        and (each.passes == 1 or shares in (None, 1))
        and (each.checks_in_place or True not in checked)
        and not (each.checks_in_place and both_halves and checked == {False})
    ]


def implied_ranks(collective: Collective, sample: Sequence[Timing]) -> int | None:
    """The one count that gives these figures. Past about a hundred ranks, factors lie too close to tell."""
    if collective.passes == 1 and (shares := _shares(sample[0]) or 0) > 1:
        return shares if fits(sample, collective.bus_factor(shares)) else None
    if (gap := collective.passes - printed_factor(sample)) <= 0:
        return None
    near = round(collective.passes / gap)
    fitting = [n for n in range(max(near - 1, 1), near + 2) if fits(sample, collective.bus_factor(n))]
    return fitting[0] if len(fitting) == 1 else None


def _shares(timing: Timing) -> int | None:
    """Where each rank has a share of the message, `count` is that of one share."""
    bits = re.search(r"\d+", timing.data_type)
    share_bytes = timing.count * (int(bits[0][:3]) // 8 if bits else _TYPE_BYTES.get(timing.data_type, 0))
    return timing.size_bytes // share_bytes if share_bytes and timing.size_bytes % share_bytes == 0 else None
