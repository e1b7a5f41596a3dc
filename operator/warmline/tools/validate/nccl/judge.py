"""Judges a run of nccl-tests: whether it ended, its values, its arithmetic, and its bandwidth against the link's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from warmline.tools.validate.check import Check, Verdict
from warmline.tools.validate.nccl.bandwidth import Bandwidth, Point, format_size
from warmline.tools.validate.nccl.collectives import agrees, clearest, printed_factor
from warmline.tools.validate.nccl.run import NcclRun, Timing

DEFAULT_MIN_EFFICIENCY = 0.7
# In a shorter operation, the time to start it hides what the link can do.
_BANDWIDTH_BOUND_S = 0.002
_FALL_OFF = 0.5
_ROUNDING_A_SUM = dict.fromkeys(("half", "float16", "fp16", "bfloat16", "bf16"), 1e-2) | {"double": 1e-12}


@dataclass(frozen=True, slots=True)
class Expected:
    ranks: int | None = None
    link_peak_gbps: float | None = None
    min_efficiency: float = DEFAULT_MIN_EFFICIENCY


def check_run(result: Bandwidth, expected: Expected, subject: str) -> Iterator[Check]:
    yield _completion(result.run, subject)
    if result.run.timings or result.run.out_of_bounds:
        yield _values(result, subject)
    if ranks := _ranks(result, expected, subject):
        yield ranks
    if result.run.under_own_minimum:
        cause = "nccl-tests itself marked its average bus bandwidth FAILED."
        yield Check("own_minimum", subject, "under it", "NCCL_TESTS_MIN_BW", Verdict.FAULT, cause)
    if result.bus_factor is None or (peak := result.peak) is None:
        return
    yield _arithmetic(result, result.bus_factor, subject)
    if result.ranks == 1:
        return
    last = result.points[-1]
    if last.time_s >= _BANDWIDTH_BOUND_S and last.busbw_gbps < _FALL_OFF * peak.busbw_gbps:
        cause = "Large messages stall: look for congestion or retransmits on the fabric, or another job on these GPUs."
        yield Check("fall_off", subject, _at(last), f"at least half of {_at(peak)}", Verdict.FAULT, cause)
    if expected.link_peak_gbps:
        yield _link(result, peak, expected.link_peak_gbps, expected.min_efficiency, subject)


def wrong_timings(result: Bandwidth) -> list[Timing]:
    # Written so that NaN is wrong.
    return [each for each in result.run.timings if each.error and not 0 < each.error <= _rounding(result, each)]


def _rounding(result: Bandwidth, timing: Timing) -> float:
    """An older log's error column is the largest difference. These are the bounds that nccl-tests itself set on it."""
    if "#wrong" in result.run.columns or "int" in timing.data_type or "char" in timing.data_type:
        return 0.0
    return min(_ROUNDING_A_SUM.get(timing.data_type, 1e-5) * max(1, (result.ranks or 1024) - 1), 0.99)


def _at(point: Point) -> str:
    return f"{point.busbw_gbps:.2f} GB/s at {format_size(point.size_bytes)}"


def _completion(run: NcclRun, subject: str) -> Check:
    largest = max((each.size_bytes for each in run.timings), default=0)
    reached = f"after {format_size(largest)}" if run.timings else "before its first row"
    check = Check("completion", subject, "ran to its summary", "a whole run", Verdict.OK)
    if run.out_of_bounds is not None:
        if run.timings and not run.broken_rows:
            return check
        measured = f"the row on line {run.broken_rows[0]} lacks figures" if run.broken_rows else "no rows"
        cause = "Other output broke into the table, or lines were lost. Keep NCCL's apart with NCCL_DEBUG_FILE."
        return replace(check, measured=measured, verdict=Verdict.CONDITIONAL, cause=cause)
    if run.failure:
        cause = f"It failed ({run.failure}). NCCL_DEBUG=WARN makes NCCL say why."
        return replace(check, measured=f"stopped {reached}", verdict=Verdict.FAULT, cause=cause)
    next_bytes = largest * run.step[0] + run.step[1]
    if run.broken_rows or not run.timings or largest < next_bytes <= (run.max_bytes or 0):
        cause = "It hung or was killed, or the log was cut short. Run it again with NCCL_DEBUG=INFO."
        return replace(check, measured=f"stopped {reached}", verdict=Verdict.FAULT, cause=cause)
    cause = "The summary is missing, so a failure after these rows would not show. Give the whole log."
    return replace(check, measured=f"ends {reached}", verdict=Verdict.CONDITIONAL, cause=cause)


def _values(result: Bandwidth, subject: str) -> Check:
    run, check = result.run, Check("values", subject, "none wrong", "none wrong", Verdict.OK)
    if wrong := wrong_timings(result):
        first, rows = wrong[0], len({(each.line, each.size_bytes) for each in wrong})
        what = f"{first.error:g} wrong" if "#wrong" in run.columns else f"an error of {first.error:g}"
        measured = f"{what} at {format_size(first.size_bytes)} (line {first.line})"
        measured += f", the first of {rows} such rows" if rows > 1 else ""
    elif run.out_of_bounds:
        measured = f"the summary counts {run.out_of_bounds} out of bounds"
    elif run.validation_off or all(each.error is None for each in run.timings):
        cause = "Validation was off, so the summary's OK says nothing of the values. Run it again with -c 1."
        return replace(check, measured="not checked", verdict=Verdict.CONDITIONAL, cause=cause)
    else:
        return check
    cause = (
        "Data is corrupted between GPUs: do not serve from them. Look for Xid and ECC errors, and run it again with "
        "NCCL_P2P_DISABLE=1; if that cures it, suspect PCIe ACS or the IOMMU."
    )
    return replace(check, measured=measured, verdict=Verdict.FAULT, cause=cause)


def _ranks(result: Bandwidth, expected: Expected, subject: str) -> Check | None:
    ranks, listed = result.ranks, result.run.listed_ranks
    if expected.ranks and ranks != expected.ranks:
        cause = "Built without MPI=1, each process runs a test of its own. Else see the launcher's -np and the -g flag."
        return Check("ranks", subject, str(ranks), str(expected.ranks), Verdict.FAULT, cause)
    if ranks == 1:
        cause = "With one rank nothing crosses a link. Run it with -g N, or under mpirun, built with MPI=1."
        return Check("ranks", subject, "1", "2 or more", Verdict.CONDITIONAL, cause)
    if listed and ranks != listed and not expected.ranks:
        cause = "Rank lines were lost, or the ranks were split into groups. Confirm the count with --ranks."
        return Check("ranks", subject, f"{ranks} by the figures", f"the {listed} listed", Verdict.CONDITIONAL, cause)
    return None


def _arithmetic(result: Bandwidth, factor: float, subject: str) -> Check:
    measured = f"the log's busbw is {printed_factor(clearest(result.run.timings)):.3f} x size / time"
    if not result.factor_is_known:
        lacks = "--ranks" if result.collectives and result.ranks is None else "--collective"
        cause = f"The log does not tell, so its own factor is taken on trust. Give {lacks}."
        return Check("bus_factor", subject, measured, "the collective's factor", Verdict.CONDITIONAL, cause)
    expected = f"{factor:.3f}" + (f", {result.collectives[0].formula}" if result.collectives[0].passes else "")
    if odd := next((each for each in result.run.timings if not agrees(each, factor)), None):
        measured = f"line {odd.line} has a busbw of {odd.busbw_gbps.value:g} GB/s"
        expected = f"{odd.size_bytes * factor / odd.time_s.value / 1e9:.2f}, size / time x {factor:.3f}"
        cause = "The log was edited or mixes runs, or the ranks are not these. The figures above go by size and time."
        return Check("bus_factor", subject, measured, expected, Verdict.FAULT, cause)
    return Check("bus_factor", subject, measured, expected, Verdict.OK)


def _link(result: Bandwidth, peak: Point, link_gbps: float, least: float, subject: str) -> Check:
    share = peak.busbw_gbps / link_gbps
    measured = f"{peak.busbw_gbps:.2f} GB/s, {share:.1%} of {link_gbps:g} GB/s"
    check = Check("link", subject, measured, f"at least {least * 100:g}%", Verdict.OK)
    if share > 1:
        cause = (
            "That is more than the link carries. The peak given is too low (count all of a node's NICs; GB/s is 8 "
            "Gb/s), or NVLS, SHARP or a tree spared the link: NCCL_ALGO=Ring measures the link itself."
        )
        return replace(check, verdict=Verdict.CONDITIONAL, cause=cause)
    if share >= least:
        return check
    if result.points[-1].time_s < _BANDWIDTH_BOUND_S:
        cause = (
            f"Messages up to {format_size(result.points[-1].size_bytes)} are too small to fill the link, so this is "
            "no measure of it. Run it again with -e 8G -f 2."
        )
        return replace(check, verdict=Verdict.CONDITIONAL, cause=cause)
    if result.run.uses_sockets:
        cause = "NCCL used TCP sockets, not RDMA: see that the pods have the RDMA devices and the network plugin."
    elif len(result.run.hosts) > 1:
        cause = "Between hosts, suspect a NIC that is down or unused, GPUDirect RDMA being off, or congestion."
    else:
        cause = "Suspect an NVLink that is down, or traffic going over PCIe or host memory: see nvidia-smi topo -m."
    if least <= share * 8 <= 1:
        cause += " If the peak is in bits, write Gb/s."
    elif least <= share * 2 <= 1:
        cause += " If the peak counts both directions, as data sheets do, halve it."
    return replace(check, verdict=Verdict.FAULT, cause=cause)
