"""Works out a run's bandwidth again from its sizes and times, and checks it. GB/s are 10^9 bytes a second."""

import heapq
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from statistics import median
from typing import NamedTuple

from warmline.errors import InputError
from warmline.tools.validate.check import Check, Result, Verdict
from warmline.tools.validate.nccl.log import Run, Timing

# In a shorter operation, the time to start it hides what the link can do.
_BANDWIDTH_BOUND_S = 0.002
# The bounds that older nccl-tests set on the error of one addition.
_ROUNDING_A_SUM = dict.fromkeys(("half", "float16", "bfloat16", "bf16"), 1e-2) | {"double": 1e-12}


class Collective(NamedTuple):
    # How many times each rank sends all but its own share; 0 where the whole message crosses one link once.
    passes: int
    # Whether its rows show an operation (None where versions differ), and a root.
    reduces: bool | None
    has_root: bool

    def bus_factor(self, ranks: int) -> float:
        return self.passes * (ranks - 1) / ranks if self.passes else 1.0


COLLECTIVES = {
    "all_reduce": Collective(2, reduces=True, has_root=False),
    "reduce_scatter": Collective(1, reduces=True, has_root=False),
    **dict.fromkeys(("all_gather", "alltoall", "hypercube"), Collective(1, reduces=False, has_root=False)),
    **dict.fromkeys(("gather", "scatter"), Collective(1, reduces=False, has_root=True)),
    "reduce": Collective(0, reduces=True, has_root=True),
    "broadcast": Collective(0, reduces=False, has_root=True),
    "sendrecv": Collective(0, reduces=None, has_root=False),
}
# These do not work in place. That half is timed all the same, and may skip a copy.
_NOT_IN_PLACE = {"alltoall", "sendrecv"}


@dataclass(frozen=True, slots=True)
class Point:
    size_bytes: int
    time_s: float
    algbw_gbps: float
    busbw_gbps: float

    def __str__(self) -> str:
        return f"{self.busbw_gbps:.2f} GB/s at {format_size(self.size_bytes)}"


@dataclass(frozen=True, slots=True)
class Measured:
    run: Run
    # Several where the log does not say which, and all have the same factor.
    collectives: list[str]
    ranks: int | None
    bus_factor: float | None
    # False where the factor is only the one that the log itself used.
    factor_is_known: bool
    # Those of the run's that count.
    timings: list[Timing]
    # The fastest at each size, the smallest size first.
    points: list[Point]

    @property
    def peak(self) -> Point | None:
        return max(self.points, key=lambda point: point.algbw_gbps, default=None)

    @property
    def has_wrong_values(self) -> bool | None:
        if self.run.out_of_bounds or any(map(self.is_wrong, self.timings)):
            return True
        return None if self.run.validation_off or all(each.error is None for each in self.timings) else False

    def is_wrong(self, timing: Timing) -> bool:
        most = 0.0
        if "#wrong" not in self.run.columns and not re.search("int|char", timing.data_type):
            most = min(_ROUNDING_A_SUM.get(timing.data_type, 1e-5) * max(1, (self.ranks or 1024) - 1), 0.99)
        # Written so that NaN is wrong.
        return not 0 <= (timing.error or 0) <= most


def format_size(size_bytes: int) -> str:
    power = min(max(size_bytes.bit_length() - 1, 0) // 10, 4)
    return f"{size_bytes / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def collective_called(name: str | None) -> str | None:
    """Also as a program is called: `build/all_reduce_perf_mpi`, or `AllReduce`."""
    plain = re.sub(r"[-_]|perf.*", "", (name or "").lower().rpartition("/")[2])
    return next((each for each in COLLECTIVES if each.replace("_", "") == plain), None)


def measure(run: Run, collective: str | None, ranks: int | None) -> Measured:
    """`collective` and `ranks` are the user's, and stand in for what the log does not say."""
    timed = [each for each in run.timings if each.size_bytes and each.time_us]
    if not timed:
        named = collective_called(run.program or run.mentioned)
        return Measured(run, [named] if named else [], run.listed_ranks or ranks, None, False, run.timings, [])
    # Rounding blurs the factor least in the largest messages.
    sample, names = heapq.nlargest(5, timed, key=lambda each: each.size_bytes), _candidates(run, collective)
    fits = [
        (name, count)
        for count in (run.listed_ranks, ranks)
        for name in names
        if count and 2 * sum(_agrees(each, COLLECTIVES[name].bus_factor(count)) for each in sample) > len(sample)
    ]
    fits = [(name, count) for name, count in dict.fromkeys(fits) if count == fits[0][1]]
    factors = {COLLECTIVES[name].bus_factor(count) for name, count in fits}
    if is_known := len(factors) == 1:
        ranks, names, factor = fits[0][1], [name for name, _ in fits], factors.pop()
    else:
        ranks, names = run.listed_ranks or ranks, names if len(names) == 1 else []
        factor = median(float(each.busbw_gbps * each.time_us) * 1e3 / each.size_bytes for each in sample)
    in_place_counts = not names or not _NOT_IN_PLACE.issuperset(names)
    timings = [each for each in run.timings if in_place_counts or not each.in_place]
    points = {}
    for each in sorted(timings, key=lambda each: (each.size_bytes, -each.time_us)):
        if each.size_bytes and (time_s := float(each.time_us) / 1e6):
            algbw_gbps = each.size_bytes / time_s / 1e9
            points[each.size_bytes] = Point(each.size_bytes, time_s, algbw_gbps, algbw_gbps * factor)
    return Measured(run, names, ranks, factor, is_known, timings, list(points.values()))


def _candidates(run: Run, given: str | None) -> list[str]:
    """The collective that the log names. Before 2025 none did, and these are the ones whose rows look like its own."""
    if run.program:
        return [named] if (named := collective_called(run.program)) else [given] if given else []
    names = [
        name
        for name, each in COLLECTIVES.items()
        if each.reduces in (None, run.reduces) and each.has_root == run.has_root
    ]
    if given and given not in names:
        raise InputError(f"{run.source}, line {run.timings[0].line}: not a row of {given}; leave out --collective")
    if (hint := given or collective_called(run.mentioned)) in names:
        return [str(hint)]
    # For a half that does not work, logs print N/A, or an error that their summary leaves out.
    errors = [each.error for each in run.timings if each.in_place]
    is_left_out = run.out_of_bounds == 0 and "error" in run.columns and any(0.1 < (x or 0) < math.inf for x in errors)
    if all(each.error is None for each in run.timings):
        return names
    skips_in_place = is_left_out or all(error is None for error in errors)
    return [name for name in names if (name in _NOT_IN_PLACE) == skips_in_place] or names


def _agrees(timing: Timing, factor: float) -> bool:
    """Whether the printed busbw is size / time x factor. The printed algbw is no guide: its meaning has changed."""

    def bounds(printed: Decimal) -> tuple[float, float]:
        slack = 10.0 ** int(printed.as_tuple().exponent) / 2 + float(printed) * 1e-4
        return max(float(printed) - slack, 0), float(printed) + slack

    (least_us, most_us), (least_gbps, most_gbps) = bounds(timing.time_us), bounds(timing.busbw_gbps)
    return not timing.time_us or least_us * least_gbps <= timing.size_bytes * factor / 1e3 <= most_us * most_gbps


def check_run(test: Measured, subject: str, ranks: int | None, link_gbps: float | None, least: float) -> list[Check]:
    """`least` is the share of `link_gbps` that passes."""
    return [Check(name, subject, *result) for name, result in _results(test, ranks, link_gbps, least)]


def _results(test: Measured, ranks: int | None, link_gbps: float | None, least: float) -> Iterator[tuple[str, Result]]:
    yield "completion", _completion(test.run)
    if test.timings or test.run.out_of_bounds:
        yield "values", _values(test)
    if ranks and test.ranks != ranks:
        cause = "Built without MPI=1, each process runs a test of its own. Else see the launcher's -np and the -g flag."
        yield "ranks", Result(str(test.ranks), str(ranks), Verdict.FAULT, cause)
    elif test.ranks == 1:
        cause = "With one rank nothing crosses a link. Run it with -g N, or under mpirun, built with MPI=1."
        yield "ranks", Result("1", "2 or more", Verdict.CONDITIONAL, cause)
    if test.run.under_own_minimum:
        cause = "nccl-tests itself marked its average bus bandwidth FAILED."
        yield "own_minimum", Result("under it", "NCCL_TESTS_MIN_BW", Verdict.FAULT, cause)
    if test.bus_factor is None or (peak := test.peak) is None:
        return
    yield "bus_factor", _arithmetic(test, test.bus_factor)
    last = test.points[-1]
    if last.time_s >= _BANDWIDTH_BOUND_S and last.busbw_gbps < peak.busbw_gbps / 2 and test.ranks != 1:
        cause = "Large messages stall: look for congestion or retransmits on the fabric, or another job on these GPUs."
        yield "fall_off", Result(str(last), f"at least half of {peak}", Verdict.FAULT, cause)
    if link_gbps and test.ranks != 1:
        share = peak.busbw_gbps / link_gbps
        measured = f"{peak.busbw_gbps:.2f} GB/s, {share:.1%} of {link_gbps:g} GB/s"
        yield "link", Result(measured, f"at least {least * 100:g}%", *_link(test, share, least))


def _completion(run: Run) -> Result:
    largest = max((each.size_bytes for each in run.timings), default=0)
    stopped = f"stopped after {format_size(largest)}" if run.timings else "stopped before its first row"
    if run.out_of_bounds is not None:
        if run.timings and not run.broken_rows:
            return Result("ran to its summary", "a whole run")
        measured = f"the row on line {min(run.broken_rows)} lacks figures" if run.broken_rows else "no rows"
        cause = "Other output broke into the table, or lines were lost. Keep NCCL's apart with NCCL_DEBUG_FILE."
        return Result(measured, "a whole run", Verdict.CONDITIONAL, cause)
    if run.failure or run.broken_rows or not largest or largest < largest * run.step[0] + run.step[1] <= run.max_bytes:
        cause = f"It failed ({run.failure})" if run.failure else "It hung or was killed, or the log was cut short"
        return Result(stopped, "a whole run", Verdict.FAULT, f"{cause}. Run it again with NCCL_DEBUG=INFO.")
    cause = "The summary is missing, so a failure after these rows would not show. Give the whole log."
    return Result(stopped, "a whole run", Verdict.CONDITIONAL, cause)


def _values(test: Measured) -> Result:
    if test.has_wrong_values is None:
        return Result("not checked", "none wrong", Verdict.CONDITIONAL, "Validation was off. Run it again with -c 1.")
    if not test.has_wrong_values:
        return Result("none wrong", "none wrong")
    measured = f"the summary counts {test.run.out_of_bounds} out of bounds"
    if first := next(filter(test.is_wrong, test.timings), None):
        what = f"{first.error:g} wrong" if "#wrong" in test.run.columns else f"an error of {first.error:g}"
        measured = f"{what} at {format_size(first.size_bytes)} (line {first.line})"
    cause = (
        "Data is corrupted between GPUs: do not serve from them. Look for Xid and ECC errors, and run it again with "
        "NCCL_P2P_DISABLE=1; if that cures it, suspect PCIe ACS or the IOMMU."
    )
    return Result(measured, "none wrong", Verdict.FAULT, cause)


def _arithmetic(test: Measured, factor: float) -> Result:
    measured = f"the log's busbw is {factor:.3f} x size / time"
    if not test.factor_is_known:
        cause = "The log names no collective and ranks with this factor, so it is taken on trust. "
        return Result(measured, "the collective's", Verdict.CONDITIONAL, f"{cause}Give --collective and --ranks.")
    if odd := next((each for each in test.run.timings if not _agrees(each, factor)), None):
        cause = "The log was edited or mixes runs. The figures above go by size and time."
        measured = f"line {odd.line} has a busbw of {odd.busbw_gbps} GB/s"
        return Result(measured, f"{factor:.3f} x size / time", Verdict.FAULT, cause)
    return Result(measured, f"{factor:.3f}")


def _link(test: Measured, share: float, least: float) -> tuple[Verdict, str | None]:
    if share > 1:
        return Verdict.CONDITIONAL, (
            "That is more than the link carries. Either --link-peak is too low (count all of a node's NICs), "
            "or NVLS, SHARP or a tree spared the link: NCCL_ALGO=Ring measures the link itself."
        )
    if share >= least:
        return Verdict.OK, None
    if test.points[-1].time_s < _BANDWIDTH_BOUND_S:
        return Verdict.CONDITIONAL, "The messages are too small to fill the link. Run it again with -e 8G -f 2."
    if test.run.uses_sockets:
        cause = "NCCL used TCP sockets, not RDMA: see that the pods have the RDMA devices and the network plugin."
    elif len(test.run.hosts) > 1:
        cause = "Between hosts, suspect a NIC that is down or unused, GPUDirect RDMA being off, or congestion."
    else:
        cause = "Suspect an NVLink that is down, or traffic going over PCIe or host memory: see nvidia-smi topo -m."
    return Verdict.FAULT, f"{cause} If --link-peak counts both directions, halve it; if it is in bits, write Gb/s."
