"""What `warmline validate nccl` prints above its checks, as text and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict

from warmline.cli.text import columns
from warmline.tools.validate.nccl.bandwidth import Bandwidth, format_size
from warmline.tools.validate.nccl.collectives import collective_called
from warmline.tools.validate.nccl.judge import Expected, wrong_timings
from warmline.wording import format_count

_SIZES_SHOWN = 6


def subjects_of(results: Sequence[Bandwidth]) -> list[str]:
    if len(results) == 1:
        return [results[0].name]
    if len({each.run.source for each in results}) == 1:
        return [f"{each.name} (line {each.run.line})" for each in results]
    return [f"{each.name} ({each.run.source}, line {each.run.line})" for each in results]


def as_figures(results: Sequence[Bandwidth], expected: Expected) -> dict[str, object]:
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


def as_text(results: Sequence[Bandwidth], subjects: Sequence[str]) -> str:
    return "\n\n".join(map(_test_as_text, results, subjects))


def _test_as_text(result: Bandwidth, subject: str) -> str:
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
    if result.collectives and not collective_called(run.program):
        title += "\nThe log does not name the collective, but this fits its columns and figures."
    if peak is None:
        return title
    last = len(result.points) - 1
    shown = {result.points[round(step * last / (_SIZES_SHOWN - 1))] for step in range(_SIZES_SHOWN)} | {peak}
    rows = [
        (format_size(each.size_bytes), f"{each.time_s * 1e6:,.1f}", f"{each.algbw_gbps:.2f}", f"{each.busbw_gbps:.2f}")
        for each in result.points
        if each in shown
    ]
    return (
        f"{title}\n{columns([('size', 'time (us)', 'algbw (GB/s)', 'busbw (GB/s)'), *rows])}\n"
        f"Peak bus bandwidth: {peak.busbw_gbps:.2f} GB/s at {format_size(peak.size_bytes)}, "
        f"which is algbw x {result.bus_factor:.4g}"
    )
