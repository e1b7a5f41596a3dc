"""`warmline validate nccl`: from a log to the answer."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from warmline.errors import InputError
from warmline.tools.report.answer import Answer, Section
from warmline.tools.validate.check import conclusion
from warmline.tools.validate.nccl.bandwidth import Bandwidth, format_size, measure
from warmline.tools.validate.nccl.collectives import COLLECTIVES, collective_called
from warmline.tools.validate.nccl.judge import DEFAULT_MIN_EFFICIENCY, Expected, check_run, wrong_timings
from warmline.tools.validate.nccl.log import read_nccl_runs
from warmline.wording import format_count

_LINK = re.compile(r"(?:(\d{1,4}) ?[x*] ?)?(\d{1,7}(?:\.\d{1,6})?) ?([MGT])(B|b|bit)(?:/s|ps)")
_SIZES_SHOWN = 6


def validate_nccl(
    file: Path, link_peak: str | None, min_efficiency: float | None, collective: str | None, ranks: int | None
) -> Answer:
    if min_efficiency is not None and link_peak is None:
        raise InputError("--min-efficiency is a share of --link-peak; give that too")
    expected = Expected(
        ranks,
        None if link_peak is None else _parse_link_gbps(link_peak),
        DEFAULT_MIN_EFFICIENCY if min_efficiency is None else min_efficiency,
    )
    given = collective_called(collective)
    if collective is not None and given is None:
        raise InputError(f"--collective: {collective!r} is not one of {', '.join(each.name for each in COLLECTIVES)}")
    results = [measure(run, given, ranks) for run in read_nccl_runs(file)]
    if given and all(each.collectives and given not in each.collectives for each in results):
        raise InputError(f"--collective: {file} says that it is of {results[0].name}; leave the flag out")
    subjects = _subjects(results)
    checks = [check for each, name in zip(results, subjects, strict=True) for check in check_run(each, expected, name)]
    return conclusion(checks, _figures(results, expected), list(map(_section, results, subjects)))


def _parse_link_gbps(text: str) -> float:
    """In gigabytes a second, as nccl-tests counts."""
    gbps = 0.0
    if found := _LINK.fullmatch(text.strip()):
        links, number, prefix, unit = found.groups()
        gbps = int(links or 1) * float(number) * {"M": 1e-3, "G": 1, "T": 1e3}[prefix] / (1 if unit == "B" else 8)
    if gbps == 0:
        raise InputError(
            f"--link-peak: {text!r} is not a rate with its unit; write bytes as in 300GB/s, or bits as in 8x400Gb/s"
        )
    return gbps


def _subjects(results: Sequence[Bandwidth]) -> list[str]:
    if len(results) == 1:
        return [results[0].name]
    if len({each.run.source for each in results}) == 1:
        return [f"{each.name} (line {each.run.line})" for each in results]
    return [f"{each.name} ({each.run.source}, line {each.run.line})" for each in results]


def _figures(results: Sequence[Bandwidth], expected: Expected) -> dict[str, object]:
    """The top level repeats the first test that has rows, which in most logs is the only one."""
    first = next((each for each in results if each.points), results[0])
    tests = [
        {"source": each.run.source, "line": each.run.line}
        | _summary(each, expected)
        | {"sizes": [asdict(point) for point in each.points]}
        for each in results
    ]
    return _summary(first, expected) | {"link_peak_gbps": expected.link_peak_gbps, "tests": tests}


def _summary(result: Bandwidth, expected: Expected) -> dict[str, object]:
    peak, link_gbps, run = result.peak, expected.link_peak_gbps, result.run
    wrong = bool(wrong_timings(result) or run.out_of_bounds)
    checked = not run.validation_off and any(each.error is not None for each in run.timings)
    return {
        "collective": result.collectives[0].name if len(result.collectives) == 1 else None,
        "ranks": result.ranks,
        "bus_factor": result.bus_factor,
        "peak_algbw_gbps": peak.algbw_gbps if peak else None,
        "peak_busbw_gbps": peak.busbw_gbps if peak else None,
        "peak_size_bytes": peak.size_bytes if peak else None,
        "link_efficiency": peak.busbw_gbps / link_gbps if peak and link_gbps else None,
        "has_wrong_values": wrong if wrong or checked else None,
    }


def _section(result: Bandwidth, subject: str) -> Section:
    run, peak = result.run, result.peak
    groups = len(set(run.groups.values()))
    facts = [
        format_count(result.ranks, "rank") + (f" in each of {groups} groups" if groups > 1 else "")
        if result.ranks
        else "",
        format_count(len(run.hosts), "host") if run.hosts else "",
        *sorted(run.devices)[:4],
    ]
    title = ", ".join(filter(None, [subject, *facts]))
    is_inferred = result.collectives and not collective_called(run.program)
    notes = ["The log does not name the collective, but this fits its columns and figures."] if is_inferred else []
    if peak is None:
        return Section(title, [*notes, "It has no rows of results."])
    last = len(result.points) - 1
    shown = {result.points[round(step * last / (_SIZES_SHOWN - 1))] for step in range(_SIZES_SHOWN)} | {peak}
    rows = [
        (format_size(each.size_bytes), f"{each.time_s * 1e6:,.1f}", f"{each.algbw_gbps:.2f}", f"{each.busbw_gbps:.2f}")
        for each in result.points
        if each in shown
    ]
    best = (
        f"Peak bus bandwidth: {peak.busbw_gbps:.2f} GB/s at {format_size(peak.size_bytes)}, "
        f"which is algbw x {result.bus_factor:.4g}"
    )
    return Section(title, [best, *notes], table=[("size", "time (us)", "algbw (GB/s)", "busbw (GB/s)"), *rows])
