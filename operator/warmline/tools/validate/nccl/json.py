"""Reads the JSON that newer nccl-tests write with -J."""

from typing import Any

from warmline.errors import InputError
from warmline.tools.validate.nccl.run import NcclRun, Timing, read_printed, time_by_bandwidth


def run_of_json(source: str, line: int, fields: dict[str, Any]) -> NcclRun:
    run = NcclRun(source, line, columns=["#wrong"])
    try:
        _read_settings(run, fields)
        for result in fields.get("results", []):
            halves = [half for half in ("out_of_place", "in_place") if result.get(half)]
            run.timings += [_timing(run, result, half) for half in halves]
        if "out_of_bounds" in fields:
            run.out_of_bounds = _whole(fields["out_of_bounds"]["count"])
        run.under_own_minimum = fields.get("average_bus_bandwidth", {}).get("okay") in ("false", False)
        if run.out_of_bounds is None:
            run.failure = next((str(error)[:200] for error in fields.get("errors", []) if error), None)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:100]
        raise InputError(
            f"{source}, line {line}: not the JSON that nccl-tests writes ({cause}); give the log that it printed"
        ) from error
    return run


def _read_settings(run: NcclRun, fields: dict[str, Any]) -> None:
    config = fields["config"]
    run.program = str(fields["args"][0]) if fields.get("args") else None
    run.max_bytes = _whole(config["maximum_bytes"])
    run.step = (_whole(config.get("step_factor", 1)), _whole(config.get("step_bytes", 0)))
    run.validation_off = config.get("validation") == "0"
    # It lists only the first device of each process.
    devices, each = config.get("devices", []), _whole(config["nthreads"]) * _whole(config["ngpus"])
    if len(devices) * each > 2**20:
        raise ValueError("over a million ranks")
    for device in devices:
        run.groups |= {_whole(device["rank"]) + offset: _whole(device.get("group", 0)) for offset in range(each)}
        run.hosts.add(str(device.get("hostname", "")))
        run.devices.add(str(device.get("device_info", "")))


def _timing(run: NcclRun, result: dict[str, Any], half: str) -> Timing:
    figures, place = result[half], f"{run.source}, line {run.line}"
    size_bytes, algbw = _whole(result["size"]), read_printed(figures["alg_bw"], place)
    return Timing(
        line=run.line,
        size_bytes=size_bytes,
        count=_whole(result["count"]),
        data_type=str(result["type"]),
        reduces=result.get("redop", "") not in ("", "none"),
        has_root=int(result.get("root", -1)) >= 0,
        in_place=half == "in_place",
        time_s=read_printed(figures["time"], place, 1e-6)
        if "time" in figures
        else time_by_bandwidth(size_bytes, algbw),
        algbw_gbps=algbw,
        busbw_gbps=read_printed(figures["bus_bw"], place),
        error=None if figures.get("nwrong") is None else float(figures["nwrong"]),
    )


def _whole(text: str | int) -> int:
    if not 0 <= (number := int(text)) < 10**18:
        raise ValueError(f"{text} is out of range")
    return number
