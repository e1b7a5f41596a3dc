"""The rows of an nccl-tests table. It prints each in three pieces, and other output often lands between them."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from warmline.tools.validate.nccl.run import NcclRun, Timing, read_printed, time_by_bandwidth

_TYPE = r"u?int\d{0,2}|u?char|half|float\d{0,2}|double|bf(?:loat)?16|fp?8_?e\dm\d|fp\d\d"
_REDOP = r"sum|prod|max|min|avg|mulsum|none"
_FIGURE = r"N/A|-?(?:\d+(?:\.\d*)?(?:e[-+]\d+)?|nan|inf)"
_ROW = re.compile(rf"(?<![\w.])\d{{1,18}}\s+\d{{1,18}}\s+(?:{_TYPE})(?!\S)")
_CELL = re.compile(rf"{_FIGURE}|{_REDOP}|{_TYPE}")
_DEBUG = re.compile(r":\d+:\d+ (?:\[\d+\] )?(?:\S+ )?NCCL (?:INFO|WARN|TRACE)|: Test \w+ failure|[NR]CCL version")
_DEBUG_TIME = re.compile(r"\[\d{4}-\d\d-\d\d [\d:.]+\] $")
_TIMES = ("time", "cputime")


def without_debug(line: str, hosts: Collection[str]) -> str:
    """NCCL's own lines start with a host's name, which then runs into the cell before it, as in `-1node7:51:51`."""
    if not (debug := _DEBUG.search(line)):
        return line
    before = line[: debug.start()]
    if debug[0].startswith(":"):
        last = before.rpartition(" ")[2]
        cut = next((at for at in range(len(last)) if last[at:] in hosts), None)
        if cut is None:
            cell = _CELL.match(last) if last != before else None
            cut = cell.end() if cell else 0
        before = before[: len(before) - len(last) + cut]
    return _DEBUG_TIME.sub("", before)


@dataclass(slots=True)
class Row:
    line: int
    # What a launcher or a log collector put before it.
    prefix: str
    text: str

    def extend(self, line: str) -> None:
        """Takes a line of cells that has the row's own prefix, but for the digits of its time."""
        prefix = r"\d+".join(map(re.escape, re.split(r"\d+", self.prefix.strip())))
        if start := re.match(rf"\s*{prefix}" if prefix else "", line):
            rest = line[start.end() :]
            if cells := rest.split():
                # A full buffer can cut a number in two.
                is_cut = not rest[0].isspace() and _CELL.fullmatch(self.text.rpartition(" ")[2] + cells[0])
                if all(map(_CELL.fullmatch, cells[1 if is_cut else 0 : 4])):
                    self.text += rest if is_cut else f" {rest}"

    def timings(self, run: NcclRun) -> list[Timing] | None:
        """None while cells are missing."""
        size, count, data_type, *cells = self.text.split()
        redop = cells.pop(0) if cells and re.fullmatch(_REDOP, cells[0]) else "none"
        figures = next((at for at, cell in enumerate(cells) if not re.fullmatch(_FIGURE, cell)), len(cells))
        has_root_column = "root" in run.columns if run.columns else cells[:1] == ["-1"] or figures % 4 == 1
        times_at = [at for at, name in enumerate(run.columns) if name in _TIMES] or [0, 4]
        starts = [at - times_at[0] + has_root_column for at in times_at[:2]]
        # Before 2019 the header was another, and times were in milliseconds.
        unit_s = 1e-3 if "res" in run.columns else 1e-6
        has_errors = not run.columns or bool({"#wrong", "error", "res", "delta"} & set(run.columns))
        if figures < starts[0] + 3 or len(cells) < starts[-1] + 3 + has_errors:
            return None
        place, found = f"{run.source}, line {self.line}", []
        for start in starts:
            error = cells[start + 3] if has_errors else "N/A"
            if not re.fullmatch(_FIGURE, error):
                return None
            time_s, algbw = read_printed(cells[start], place, unit_s), read_printed(cells[start + 1], place)
            found.append(
                Timing(
                    line=self.line,
                    size_bytes=int(size),
                    count=int(count),
                    data_type=data_type,
                    reduces=redop != "none",
                    has_root=has_root_column and cells[0] != "-1",
                    in_place=start != starts[0],
                    time_s=time_by_bandwidth(int(size), algbw) if "cputime" in run.columns else time_s,
                    algbw_gbps=algbw,
                    busbw_gbps=read_printed(cells[start + 2], place),
                    error=None if error == "N/A" else float(error),
                )
            )
        return found


def find_row(line: str, number: int) -> Row | None:
    found = _ROW.search(line)
    return Row(number, line[: found.start()], line[found.start() :]) if found else None
