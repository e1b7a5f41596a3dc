"""Finds the runs of nccl-tests in a log, whatever else is in it and whatever stands before each line."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path

from warmline.errors import InputError
from warmline.tools.files import Document, is_json, read_documents, read_objects
from warmline.tools.validate.nccl.json import run_of_json
from warmline.tools.validate.nccl.rows import Row, find_row, without_debug
from warmline.tools.validate.nccl.run import NcclRun

MAX_RUNS = 1000
MAX_ROWS = 100_000
_MAX_LINE = 1000

# Colours, and mpirun's tag, which it also puts between the pieces of a row.
_DECORATION = re.compile(r"(?:\x1b|\^\[|#033)\[[0-9;?]*[A-Za-z]|\[\d+,\d+\]<std(?:out|err)>:")
# Who wrote a line, as kubectl --prefix, mpirun --tag-output, srun --label, pdsh and Compose say it.
_WRITER = re.compile(r"\s*(\[pod/[^\]]+\]|\[\d+,\d+\](?=<)|[\w.-]++:(?= )|[\w.-]++ +\|)")
_STARTING = re.compile(r"Collective test starting: (\S+)")
_SETTINGS = re.compile(r"nThread \d+ nGpus \d+ minBytes \d+ maxBytes (\d{1,18})(?: step: (\d{1,18})\((\w+))?")
_REDUCED = re.compile(r"Reducing maxBytes to (\d{1,18})")
_RANK = re.compile(
    r"Rank +(\d{1,7})(?: Group +(\d{1,9}))?(?: Pid +\d+)?(?: on +(\S+)| uses) device +\d+ \[[^\]]*\] *(.*)"
)
_HEADER = re.compile(r"\b(?:size|bytes)\s+(?:count|N)\s+type\s.*\bbusbw\b.*")
_SUMMARY = re.compile(r"Out of bounds values\s*:\s*(\d{1,18})")
_DEBUG_RANKS = re.compile(r"NCCL INFO .*\brank \d+ n[rR]anks (\d{1,7})")
_DEBUG_HOST = re.compile(r"(?<![\w.-])([\w.-]++):\d+:\d+ \[\d+\] NCCL")
_PROGRAM = re.compile(r"\b([a-z_]+_perf)")
_FAILURE = re.compile(
    r"Test (?:\w+ )?failure.*|Test timeout.*|Segmentation fault.*|exited on signal.*|srun: error: .*"
    r"|CANCELLED AT .*|Invalid number of GPUs.*|exited with non-zero status.*"
)
_OWN_FAILURE = re.compile(r"Test (?:CUDA|NCCL|HIP) failure|Invalid number of GPUs")
# The parts of a run, in the order in which they are printed.
_NAMED, _SET, _RANKED, _HEADED, _TIMED, _ENDED = range(6)


def read_nccl_runs(path: Path) -> list[NcclRun]:
    runs = [run for document in read_documents(path) for run in _runs_of(document)]
    if not runs:
        raise InputError(
            f"{path}: no nccl-tests output in it (rows of size, count, type, time, algbw and busbw); "
            "give what a program such as all_reduce_perf printed, from the launcher or rank 0"
        )
    if len(runs) > MAX_RUNS or sum(len(run.timings) for run in runs) > 2 * MAX_ROWS:
        raise _too_many(str(path))
    if not any(run.timings or run.failure for run in runs):
        raise InputError(
            f"{runs[0].source}, line {runs[0].line}: a test starts, but no whole row of results follows; "
            "it hung or the log was cut short. Run it again with NCCL_DEBUG=INFO"
        )
    return runs


def _too_many(name: str) -> InputError:
    return InputError(f"{name}: over the limit of {MAX_RUNS:,} tests or {MAX_ROWS:,} rows; split it")


def _runs_of(document: Document) -> list[NcclRun]:
    # A log may itself start with a line of JSON, which something else wrote.
    if is_json(document) and re.search(r'"(results|log|nccl_version)"\s*:', document.text):
        objects = list(read_objects(document))
        if not any("log" in fields for _, fields in objects):
            return [run_of_json(document.name, line, fields) for line, fields in objects]
        # As Docker and log collectors keep a container's output.
        lines = [(line, str(fields.get("log", "")).rstrip("\r\n")) for line, fields in objects]
    else:
        lines = list(enumerate(document.text.split("\n"), 1))
    log = _Log(document.name)
    for number, line in lines:
        log.read(number, line[:_MAX_LINE])
    for each in log.readings:
        each.drop_row()
        _drop_unchecked_errors(each.run)
    return [each.run for each in log.readings]


def _drop_unchecked_errors(run: NcclRun) -> None:
    """alltoall and sendrecv do not work in place. Older logs print that half's error, which the summary leaves out."""
    erring = [each for each in run.timings if each.error]
    is_left_out = run.out_of_bounds == 0 and any(0.1 < (each.error or 0) < math.inf for each in erring)
    if "error" in run.columns and is_left_out and all(each.in_place and not each.has_root for each in erring):
        run.timings = [replace(each, error=None) if each.in_place else each for each in run.timings]


@dataclass(slots=True)
class _Reading:
    run: NcclRun
    part: int
    # A row that still lacks cells.
    row: Row | None = None

    def drop_row(self) -> None:
        if self.row:
            self.run.broken_rows.append(self.row.line)
        self.row = None


class _Log:
    def __init__(self, name: str) -> None:
        self.readings: list[_Reading] = []
        self._name = name
        self._by_writer: dict[str, _Reading] = {}
        self._hosts: set[str] = set()
        self._mentioned: str | None = None
        self._writer, self._number, self._rows = "", 0, 0

    def read(self, number: int, raw: str) -> None:
        writer = _WRITER.match(raw)
        self._writer, self._number = writer[1] if writer else "", number
        line = _DECORATION.sub("", raw)
        own = without_debug(line, self._hosts)
        if row := find_row(own, number):
            reading = self._reach(_TIMED)
            reading.drop_row()
            reading.row = row
        elif not self._read_heading(own) and (current := self._current()) and current.row:
            current.row.extend(own)
        self._read_early_failure(line)
        if current := self._current():
            self._finish_row(current)
            self._read_remarks(current, line)
        if not row and not own.strip() and (host := _DEBUG_HOST.search(line)):
            self._hosts.add(host[1])

    def _current(self) -> _Reading | None:
        return self._by_writer.get(self._writer) or (self.readings[-1] if self.readings else None)

    def _reach(self, part: int) -> _Reading:
        """The run that this part belongs to: a new one if the writer's last is already past it."""
        reading = self._by_writer.get(self._writer) if part <= _SET else self._current()
        if reading is None or reading.part > part or (reading.part == part and part not in (_RANKED, _TIMED)):
            if len(self.readings) == MAX_RUNS:
                raise _too_many(self._name)
            reading = _Reading(NcclRun(self._name, self._number, mentioned_program=self._mentioned), part)
            self.readings.append(reading)
            self._by_writer[self._writer], self._mentioned = reading, None
        reading.part = part
        return reading

    def _read_heading(self, line: str) -> bool:
        if found := _STARTING.search(line):
            self._reach(_NAMED).run.program = found[1]
        elif found := _SETTINGS.search(line):
            run = self._reach(_SET).run
            run.max_bytes, run.validation_off = int(found[1]), "validation: 0" in line
            run.step = (int(found[2]), 0) if found[3] == "factor" else (1, int(found[2] or 0))
        elif found := _RANK.search(line):
            run = self._reach(_RANKED).run
            run.groups[int(found[1])] = int(found[2] or 0)
            run.hosts.add(found[3] or "localhost")
            run.devices.add(found[4].strip())
            self._hosts.add(found[3] or "localhost")
        elif found := _HEADER.search(line):
            self._reach(_HEADED).run.columns = found[0].split()
        elif (found := _SUMMARY.search(line)) and (reading := self._current()):
            reading.drop_row()
            reading.part = _ENDED
            reading.run.out_of_bounds = max(int(found[1]), reading.run.out_of_bounds or 0)
        elif "_perf" in line and "concluded" not in line and (program := _PROGRAM.search(line)):
            self._mentioned = program[1]
        return found is not None

    def _finish_row(self, reading: _Reading) -> None:
        if reading.row and (timings := reading.row.timings(reading.run)):
            reading.run.timings += timings
            reading.row, self._rows = None, self._rows + 1
            if self._rows > MAX_ROWS:
                raise _too_many(self._name)
        elif reading.row and len(reading.row.text) > _MAX_LINE:
            reading.drop_row()

    def _read_early_failure(self, line: str) -> None:
        """A test that dies before it prints anything leaves only its error, after the summary of the one before."""
        last = self._current()
        if last and (last.run.out_of_bounds != 0 or last.run.under_own_minimum):
            return
        # A launcher's error may be of any other program.
        if (found := _FAILURE.search(line)) and (self._mentioned or _OWN_FAILURE.match(found[0])):
            reading = self._reach(_NAMED)
            self._read_remarks(reading, line)
            reading.part = _ENDED

    def _read_remarks(self, reading: _Reading, line: str) -> None:
        run = reading.run
        if "Avg bus bandwidth" in line and "FAILED" in line:
            run.under_own_minimum = True
        if reading.part == _ENDED:
            return
        if found := _REDUCED.search(line):
            run.max_bytes = int(found[1])
        if run.debug_ranks is None and (found := _DEBUG_RANKS.search(line)):
            run.debug_ranks = int(found[1])
        if run.failure is None and (found := _FAILURE.search(line)):
            run.failure = f"line {self._number}: {found[0].strip()[:200]}"
        run.uses_sockets |= "via NET/Socket" in line
