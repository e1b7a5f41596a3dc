"""`warmline validate nccl`: from a log to the answer."""

import re
from dataclasses import asdict
from pathlib import Path

from warmline.errors import InputError
from warmline.tools.report.answer import Answer, Section
from warmline.tools.validate.check import conclusion
from warmline.tools.validate.nccl.judge import COLLECTIVES, Measured, check_run, collective_called, format_size, measure
from warmline.tools.validate.nccl.log import read_runs
from warmline.tools.values import parse_share
from warmline.wording import format_count

_LINK = re.compile(r"(?:(\d{1,4}) ?[x*] ?)?(\d{1,7}(?:\.\d{1,6})?) ?([MGT])(B|b|bit)(?:/s|ps)")
_SIZES_SHOWN = 6


def validate_nccl(
    file: Path, link_peak: str | None, min_efficiency: str | None, collective: str | None, ranks: int | None
) -> Answer:
    if min_efficiency is not None and link_peak is None:
        raise InputError("--min-efficiency is a share of --link-peak; give that too")
    least = 0.7 if min_efficiency is None else parse_share("--min-efficiency", min_efficiency)
    link_gbps, given = None if link_peak is None else _parse_link_gbps(link_peak), collective_called(collective)
    if collective is not None and given is None:
        raise InputError(f"--collective: {collective!r} is not one of {', '.join(COLLECTIVES)}")
    tests = [measure(run, given, ranks) for run in read_runs(file)]
    if given and all(each.collectives and given not in each.collectives for each in tests):
        raise InputError(f"--collective: {file} says that it is of {tests[0].collectives[0]}; leave the flag out")
    checks, sections, listed = [], [], []
    for test in tests:
        run, subject = test.run, " or ".join(test.collectives) or test.run.program or "unnamed test"
        if len(tests) > 1:
            subject += f" (line {run.line})" if run.source == str(file) else f" ({run.source}, line {run.line})"
        checks += check_run(test, subject, ranks, link_gbps, least)
        sections.append(_section(test, subject))
        sizes = list(map(asdict, test.points))
        listed.append({"source": run.source, "line": run.line, **_summary(test, link_gbps), "sizes": sizes})
    # The top level repeats the first test that has rows, which in most logs is the only one.
    first = _summary(next((each for each in tests if each.points), tests[0]), link_gbps)
    return conclusion(checks, first | {"link_peak_gbps": link_gbps, "tests": listed}, sections)


def _parse_link_gbps(text: str) -> float:
    """In gigabytes a second, as nccl-tests counts."""
    if found := _LINK.fullmatch(text.strip()):
        links, number, prefix, unit = found.groups()
        if giga := int(links or 1) * float(number) * {"M": 1e-3, "G": 1, "T": 1e3}[prefix]:
            return giga if unit == "B" else giga / 8
    raise InputError(f"--link-peak: {text!r} is not a rate with its unit, as in 300GB/s (bytes) or 8x400Gb/s (bits)")


def _summary(test: Measured, link_gbps: float | None) -> dict[str, object]:
    peak = test.peak
    return {
        "collective": test.collectives[0] if len(test.collectives) == 1 else None,
        "ranks": test.ranks,
        "bus_factor": test.bus_factor,
        "peak_algbw_gbps": peak and peak.algbw_gbps,
        "peak_busbw_gbps": peak and peak.busbw_gbps,
        "peak_size_bytes": peak and peak.size_bytes,
        "link_efficiency": peak.busbw_gbps / link_gbps if peak and link_gbps else None,
        "has_wrong_values": test.has_wrong_values,
    }


def _section(test: Measured, subject: str) -> Section:
    counts = {"rank": test.ranks, "host": len(test.run.hosts)}
    title = ", ".join([subject, *(format_count(count, noun) for noun, count in counts.items() if count)])
    if (peak := test.peak) is None:
        return Section(title, ["It has no rows of results."])
    last = len(test.points) - 1
    shown = {test.points[round(step * last / (_SIZES_SHOWN - 1))] for step in range(_SIZES_SHOWN)} | {peak}
    rows = [
        (format_size(each.size_bytes), f"{each.time_s * 1e6:,.1f}", f"{each.algbw_gbps:.2f}", f"{each.busbw_gbps:.2f}")
        for each in test.points
        if each in shown
    ]
    best = f"Peak bus bandwidth: {peak}, which is algbw x {test.bus_factor:.4g}"
    return Section(title, [best], table=[("size", "time (us)", "algbw (GB/s)", "busbw (GB/s)"), *rows])
