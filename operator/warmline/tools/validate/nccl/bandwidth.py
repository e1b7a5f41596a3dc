"""A run's algorithm and bus bandwidth, worked out again from its sizes and times. GB/s are 10^9 bytes a second."""

from collections.abc import Sequence
from dataclasses import dataclass

from warmline.errors import InputError
from warmline.tools.validate.nccl.collectives import (
    Collective,
    candidates,
    clearest,
    collective_called,
    fits,
    implied_ranks,
    printed_factor,
)
from warmline.tools.validate.nccl.run import NcclRun, Timing


@dataclass(frozen=True, slots=True)
class Point:
    size_bytes: int
    time_s: float
    algbw_gbps: float
    busbw_gbps: float


@dataclass(frozen=True, slots=True)
class Bandwidth:
    run: NcclRun
    # Several where the log does not say which, and all have the same factor.
    collectives: Sequence[Collective]
    ranks: int | None
    # None in a run without rows.
    bus_factor: float | None
    # False where the collective or the ranks are unknown, and the factor is the one that the log itself used.
    factor_is_known: bool
    # The fastest at each size, the smallest size first.
    points: Sequence[Point]

    @property
    def peak(self) -> Point | None:
        return max(self.points, key=lambda point: (point.busbw_gbps, point.algbw_gbps), default=None)

    @property
    def name(self) -> str:
        return " or ".join(each.name for each in self.collectives) or self.run.program or "unnamed test"


def measure(run: NcclRun, collective: Collective | None = None, ranks: int | None = None) -> Bandwidth:
    """`collective` and `ranks` are the user's, and stand in for what the log does not say."""
    named = collective_called(run.program)
    stated = [count for count in (run.listed_ranks, run.debug_ranks) if count]
    if not (sample := clearest(run.timings)):
        named = named or collective_called(run.mentioned_program)
        return Bandwidth(run, [named] if named else [], next(iter(stated), ranks), None, False, [])

    options = [named] if named else candidates(run, sample)
    if collective and not named:
        if options and collective not in options:
            raise InputError(
                f"{run.source}, line {sample[0].line}: this is not a row of {collective.name}, but of "
                f"{' or '.join(each.name for each in options)}; leave out --collective"
            )
        options = [collective]
    elif run.program and not named and "_perf" in run.program:
        # A collective that is not known here must not pass for one that is.
        options = []

    options, found_ranks = _identify(options, stated, ranks, sample)
    if (mentioned := collective_called(run.mentioned_program)) in options:
        options = [each for each in options if each == mentioned]
    factors = {each.bus_factor(found_ranks or 1) if found_ranks or not each.passes else None for each in options}
    known = factors.pop() if len(factors) == 1 else None
    factor = printed_factor(sample) if known is None else known
    # Where it is not supported, the in-place half is timed all the same, and may skip a copy.
    in_place_counts = not options or any(each.checks_in_place for each in options)
    timings = [each for each in run.timings if in_place_counts or not each.in_place]
    return Bandwidth(run, options, found_ranks, factor, known is not None, _points(timings, factor))


def _identify(
    options: list[Collective], stated: list[int], given: int | None, sample: Sequence[Timing]
) -> tuple[list[Collective], int | None]:
    """The first count of ranks that bears the figures out: the log's word, then their own, then the user's."""
    implied = {count for each in options if (count := implied_ranks(each, sample))}
    for count in [*stated, *(implied if len(implied) == 1 else ()), *([given] if given else ())]:
        if fitting := [each for each in options if fits(sample, each.bus_factor(count))]:
            return fitting, count
    if stated or given:
        return options, next(iter(stated), given)
    printed = printed_factor(sample)
    return [each for each in options if (printed < each.passes * 1.01 if each.passes else fits(sample, 1.0))], None


def _points(timings: Sequence[Timing], factor: float) -> list[Point]:
    best: dict[int, Point] = {}
    for each in timings:
        if each.size_bytes and each.time_s.value:
            algbw_gbps = each.size_bytes / each.time_s.value / 1e9
            if each.size_bytes not in best or algbw_gbps > best[each.size_bytes].algbw_gbps:
                best[each.size_bytes] = Point(each.size_bytes, each.time_s.value, algbw_gbps, algbw_gbps * factor)
    return [best[size] for size in sorted(best)]


def format_size(size_bytes: int) -> str:
    power = min(max(size_bytes.bit_length() - 1, 0) // 10, 4)
    return f"{size_bytes / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"
