"""Finds the runs of nccl-tests in a log, whatever else is in it and whatever stands before each line."""

import re
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

from warmline.errors import InputError, quote
from warmline.tools.files import Document, is_json, read_documents, read_objects

MAX_RUNS, MAX_ROWS = 1000, 100_000
_MAX_LINE = 1000

# Colours, and mpirun's tag, which it also puts between the pieces of a row.
_DECORATION = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\[\d+,\d+\]<std(?:out|err)>:")
# Who wrote a line, as kubectl --prefix, mpirun --tag-output and srun --label say it.
_WRITER = re.compile(r"\s*(\[pod/[^\]]+\]|\[\d+,\d+\](?=<)|[\w.-]++:(?= ))")
_DEBUG = re.compile(r":\d+:\d+ (?:\[\d+\] )?(?:\S+ )?NCCL (?:INFO|WARN|TRACE)")
_STARTING = re.compile(r"Collective test starting: (\S+)")
_SETTINGS = re.compile(r"nThread \d+ nGpus \d+ minBytes \d+ maxBytes (\d{1,18})(?: step: (\d{1,18})\((\w+))?")
_RANK = re.compile(r"Rank +(\d{1,7})(?: Group +(\d{1,9}))? Pid +\d+ on +(\S+) device")
_HEADER = re.compile(r"\bsize\s+count\s+type\s+(.*\btime\s+algbw\s+busbw\b.*)")
_ROW = re.compile(r"(?<![\w.])\d{1,18}\s+\d{1,18}\s+(?:u?int\d*|u?char|half|b?float\d*|double|bf16|fp?8\w+)(?!\S)")
_FIGURE = re.compile(r"N/A|-?(?:\d+(?:\.\d*)?(?:e[-+]\d+)?|nan|inf)")
_SUMMARY = re.compile(r"Out of bounds values\s*:\s*(\d{1,18})")
_OWN_FAILURE = re.compile(r"Test (?:CUDA|NCCL|HIP) failure|Invalid number of GPUs")
_FAILURE = re.compile(
    r"(?:Test (?:\w+ )?failure|Test timeout|Invalid number of GPUs|Segmentation fault|exited on signal|srun: error: "
    r"|CANCELLED AT |exited with non-zero status).*"
)
# The parts of a run, in the order in which they are printed.
_NAMED, _SET, _RANKED, _HEADED, _ENDED = range(5)


@dataclass(frozen=True, slots=True)
class Timing:
    """Half of a row: out of place, or in place."""

    line: int
    size_bytes: int
    data_type: str
    in_place: bool
    # As printed, since the digits tell how far each was rounded.
    time_us: Decimal
    busbw_gbps: Decimal
    # A count of wrong values or, in older logs, the largest difference. None where values were not checked.
    error: float | None


@dataclass(slots=True)
class Run:
    source: str
    line: int
    part: int = _NAMED
    # From "Collective test starting"; and from before the run, as in an echoed command.
    program: str | None = None
    mentioned: str | None = None
    max_bytes: int = 0
    # The next size is this one times the first, plus the second.
    step: tuple[int, int] = (1, 0)
    validation_off: bool = False
    # Each listed rank's group. NCCL_TESTS_SPLIT makes several, each with a collective of its own.
    groups: dict[int, int] = field(default_factory=dict)
    hosts: set[str] = field(default_factory=set)
    # Those after the type.
    columns: list[str] = field(default_factory=list)
    reduces: bool = False
    has_root: bool = False
    timings: list[Timing] = field(default_factory=list)
    # By line, the rows that lack figures: what the launcher put before each, and its text so far.
    broken_rows: dict[int, tuple[str, str]] = field(default_factory=dict)
    # From the summary, so None in a run that did not reach it.
    out_of_bounds: int | None = None
    under_own_minimum: bool = False
    uses_sockets: bool = False
    failure: str | None = None

    @property
    def listed_ranks(self) -> int | None:
        """In the group whose figures are printed. Lines may be missing, so in a single group the last one counts."""
        groups = list(self.groups.values())
        if len(set(groups)) > 1:
            return groups.count(self.groups[min(self.groups)])
        return max(self.groups) + 1 if groups else None


def read_runs(path: Path) -> list[Run]:
    runs = [run for document in read_documents(path) for run in _runs_of(document)]
    _check_size(str(path), len(runs), sum(len(run.timings) for run in runs) // 2)
    if not runs:
        raise InputError(f"{path}: no nccl-tests output in it; give all that a program such as all_reduce_perf printed")
    if not any(run.timings or run.failure for run in runs):
        raise InputError(
            f"{runs[0].source}, line {runs[0].line}: a test starts, but no whole row of results follows; "
            "it hung or the log was cut short. Run it again with NCCL_DEBUG=INFO"
        )
    return runs


def _check_size(name: str, runs: int, rows: int) -> None:
    if runs > MAX_RUNS or rows > MAX_ROWS:
        raise InputError(f"{name}: over the limit of {MAX_RUNS:,} tests or {MAX_ROWS:,} rows; split it")


def _runs_of(document: Document) -> list[Run]:
    lines = list(enumerate(document.text.split("\n"), 1))
    # A log may itself start with a line of JSON, which something else wrote.
    if is_json(document) and re.search(r'"(results|log|nccl_version)"\s*:', document.text):
        objects = list(read_objects(document))
        if not any("log" in fields for _, fields in objects):
            return [_run_of_json(document.name, line, fields) for line, fields in objects]
        # As Docker keeps a container's output.
        lines = [(line, str(fields.get("log", "")).rstrip("\r\n")) for line, fields in objects]
    log = _Log(document.name)
    for number, line in lines:
        log.read(number, line[:_MAX_LINE])
    return log.runs


class _Log:
    def __init__(self, name: str) -> None:
        self.runs: list[Run] = []
        self._name = name
        self._by_writer: dict[str, Run] = {}
        self._mentioned: str | None = None
        self._writer, self._number, self._rows = "", 0, 0

    def read(self, number: int, raw: str) -> None:
        writer = _WRITER.match(raw)
        self._writer, self._number = writer[1] if writer else "", number
        line = _DECORATION.sub("", raw)
        self._read_heading(line)
        run = self._current()
        if (row := _ROW.search(line)) and not (run and run.part == _HEADED):
            raise InputError(
                f"{self._name}, line {number}: this row has no header of size, count, type, time, algbw and busbw "
                "above it; give the whole log, from nccl-tests of 2019 or later, run without -C"
            )
        self._rows += bool(row)
        _check_size(self._name, len(self.runs), self._rows)
        if run and run.part == _HEADED:
            _read_row(run, number, line)
        if failure := _FAILURE.search(line):
            self._read_failure(failure[0].strip()[:200])
        if run:
            run.uses_sockets |= "via NET/Socket" in line
            run.under_own_minimum |= "Avg bus bandwidth" in line and "FAILED" in line
            if reduced := re.search(r"Reducing maxBytes to (\d{1,18})", line):
                run.max_bytes = int(reduced[1])

    def _current(self) -> Run | None:
        return self._by_writer.get(self._writer) or (self.runs[-1] if self.runs else None)

    def _reach(self, part: int) -> Run:
        """The run that this part belongs to: a new one if the writer's last is already past it."""
        run = self._by_writer.get(self._writer) if part <= _SET else self._current()
        if run is None or run.part > part or run.part == part != _RANKED:
            run = Run(self._name, self._number, mentioned=self._mentioned)
            self.runs.append(run)
            self._by_writer[self._writer], self._mentioned = run, None
        run.part = part
        return run

    def _read_heading(self, line: str) -> None:
        if found := _STARTING.search(line):
            self._reach(_NAMED).program = found[1]
        elif found := _SETTINGS.search(line):
            run = self._reach(_SET)
            run.max_bytes, run.validation_off = int(found[1]), "validation: 0" in line
            run.step = (int(found[2]), 0) if found[3] == "factor" else (1, int(found[2] or 0))
        elif found := _RANK.search(line):
            run = self._reach(_RANKED)
            run.groups[int(found[1])] = int(found[2] or 0)
            run.hosts.add(found[3])
        elif found := _HEADER.search(line):
            self._reach(_HEADED).columns = found[1].split()
        elif (found := _SUMMARY.search(line)) and (last := self._current()):
            last.part, last.out_of_bounds = _ENDED, max(int(found[1]), last.out_of_bounds or 0)
        elif "_perf" in line and "concluded" not in line and (found := re.search(r"\b[a-z_]+_perf", line)):
            self._mentioned = found[0]

    def _read_failure(self, text: str) -> None:
        """A test that dies before it prints anything leaves only its error, after the summary of the one before."""
        run, failure = self._current(), f"line {self._number}: {text}"
        if run and (run.out_of_bounds != 0 or run.under_own_minimum):
            run.failure = run.failure or failure
        # A launcher's error may be of any other program.
        elif self._mentioned or _OWN_FAILURE.match(text):
            run = self._reach(_NAMED)
            run.part, run.failure = _ENDED, failure


def _read_row(run: Run, number: int, line: str) -> None:
    """nccl-tests prints a row in three pieces, and NCCL's debug lines often land between them."""
    is_whole = True
    if debug := _DEBUG.search(line):
        # Such a line starts with its host's name, which runs into the cell before it, as in `-1node7:51:51`.
        line = line[: debug.start()]
        host = max(filter(line.endswith, run.hosts), key=len, default="")
        line, is_whole = line.removesuffix(host), bool(host)
    if row := _ROW.search(line):
        # Without a known host, nothing tells where the last cell ends.
        run.broken_rows[number] = line[: row.start()], line[row.start() :] if is_whole else ""
    elif not (run.broken_rows and is_whole):
        return
    else:
        number, (prefix, text) = next(reversed(run.broken_rows.items()))
        # The rest of a row has the same prefix, but for the digits of its time.
        pattern = r"\d+".join(map(re.escape, re.split(r"\d+", prefix.strip())))
        rest = re.sub(rf"^\s*{pattern}", "", line) if pattern else line
        if not text or len(text) > _MAX_LINE or not all(map(_FIGURE.fullmatch, rest.split()[:4])):
            return
        run.broken_rows[number] = prefix, text + rest
    if timings := _timings(run, number, run.broken_rows[number][1].split()):
        run.timings += timings
        del run.broken_rows[number]


def _timings(run: Run, line: int, row: list[str]) -> list[Timing]:
    """Empty while cells are missing."""
    cells, starts = row[3:], [at for at, name in enumerate(run.columns) if name == "time"][:2]
    halves = [cells[start : start + 4] for start in starts]
    if not all(len(half) == 4 and all(map(_FIGURE.fullmatch, half)) for half in halves):
        return []
    named = dict(zip(run.columns, cells, strict=False))
    run.reduces, run.has_root = named.get("redop", "none") != "none", named.get("root", "-1") != "-1"
    return [
        _timing(run, line, row[0], row[2], at > 0, time_us, busbw, None if error == "N/A" else error)
        for at, (time_us, _, busbw, error) in enumerate(halves)
    ]


def _timing(
    run: Run, line: int, size: str, data_type: str, in_place: bool, time_us: str, busbw: str, error: str | None
) -> Timing:
    for text in (size, time_us, busbw):
        if not re.fullmatch(r"\d{1,18}(\.\d{0,9})?(e[-+]0\d)?", text):
            raise InputError(f"{run.source}, line {line}: {quote(text)} is not a time or a bandwidth")
    wrong = None if error is None else float(error)
    return Timing(line, int(size), data_type, in_place, Decimal(time_us), Decimal(busbw), wrong)


def _run_of_json(source: str, line: int, fields: dict[str, Any]) -> Run:
    """What newer versions write with -J. Its numbers are still text."""
    run = Run(source, line, columns=["#wrong"])
    try:
        config = fields["config"]
        run.program, run.max_bytes = str(fields["args"][0]), int(config["maximum_bytes"])
        run.step = int(config.get("step_factor", 1)), int(config.get("step_bytes", 0))
        run.validation_off = config.get("validation") == "0"
        # It lists only the first device of each process.
        devices, each = config.get("devices", []), int(config["nthreads"]) * int(config["ngpus"])
        if len(devices) * each > 2**20:
            raise ValueError("over a million ranks")
        for device in devices:
            run.groups |= {int(device["rank"]) + offset: int(device.get("group", 0)) for offset in range(each)}
            run.hosts.add(str(device.get("hostname")))
        for result in fields.get("results", []):
            for name in ("out_of_place", "in_place"):
                if half := result.get(name):
                    figures = half["time"], half["bus_bw"], half.get("nwrong")
                    run.timings.append(_timing(run, line, result["size"], result["type"], name == "in_place", *figures))
        run.under_own_minimum = fields.get("average_bus_bandwidth", {}).get("okay") in ("false", False)
        run.failure = next((str(error)[:200] for error in fields.get("errors", []) if error), None)
        if "out_of_bounds" in fields:
            run.out_of_bounds = int(fields["out_of_bounds"]["count"])
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:100]
        raise InputError(f"{source}, line {line}: not nccl-tests' JSON ({cause}); give the log it printed") from error
    return run
