"""One run of an nccl-tests program, as its log or its JSON tells it."""

from dataclasses import dataclass, field
from decimal import Decimal

from warmline.errors import InputError, quote


@dataclass(frozen=True, slots=True)
class Printed:
    """A figure, and how far the true one may lie from it for having been rounded."""

    value: float
    slack: float


@dataclass(frozen=True, slots=True)
class Timing:
    """Half of a row: out of place, or in place."""

    line: int
    size_bytes: int
    count: int
    data_type: str
    reduces: bool
    has_root: bool
    in_place: bool
    time_s: Printed
    algbw_gbps: Printed
    busbw_gbps: Printed
    # A count of wrong values or, in older logs, the largest difference. None where values were not checked.
    error: float | None


@dataclass(slots=True)
class NcclRun:
    source: str
    line: int
    # From "Collective test starting".
    program: str | None = None
    # A program that the log mentions before the run, as in an echoed command.
    mentioned_program: str | None = None
    max_bytes: int | None = None
    # The next size is this one times the first, plus the second.
    step: tuple[int, int] = (1, 0)
    validation_off: bool = False
    # Each listed rank's group. NCCL_TESTS_SPLIT makes several, each with a collective of its own.
    groups: dict[int, int] = field(default_factory=dict)
    # What NCCL's own debug lines say.
    debug_ranks: int | None = None
    uses_sockets: bool = False
    hosts: set[str] = field(default_factory=set)
    devices: set[str] = field(default_factory=set)
    columns: list[str] = field(default_factory=list)
    timings: list[Timing] = field(default_factory=list)
    # The lines of rows that lack figures.
    broken_rows: list[int] = field(default_factory=list)
    # From the summary, so None in a run that did not reach it.
    out_of_bounds: int | None = None
    under_own_minimum: bool = False
    failure: str | None = None

    @property
    def listed_ranks(self) -> int | None:
        """In the group whose figures are printed. Lines may be missing, so in a single group the last one counts."""
        groups = list(self.groups.values())
        if len(set(groups)) > 1:
            return groups.count(self.groups[min(self.groups)])
        return max(self.groups) + 1 if groups else None


def time_by_bandwidth(size_bytes: int, algbw_gbps: Printed) -> Printed:
    """With -C the time printed is the CPU's, while the bandwidths still go by the operation's."""
    if algbw_gbps.value <= algbw_gbps.slack:
        return Printed(0.0, 0.0)
    time_s = size_bytes / algbw_gbps.value / 1e9
    return Printed(time_s, time_s * algbw_gbps.slack / (algbw_gbps.value - algbw_gbps.slack))


def read_printed(text: object, place: str, scale: float = 1.0) -> Printed:
    try:
        number = Decimal(str(text))
        if number == 0 or Decimal("1e-9") <= number < Decimal("1e15"):
            return Printed(float(number) * scale, 10.0 ** int(number.as_tuple().exponent) / 2 * scale)
    except ArithmeticError:
        pass
    raise InputError(f"{place}: {quote(text)} is not a time or a bandwidth; give the output as nccl-tests wrote it")
