"""Access logs, AIBrix's workloads and Grafana's exports. The samples are made up, after each program's source."""

import json
from pathlib import Path

import numpy as np
import pytest

from warmline.tools.traces import read_token_trace, read_trace

SHARED = Path(__file__).parents[3] / "../shared/files"
START_S = 1772618400
COMBINED = '192.0.2.1 - - [04/Mar/2026:11:00:0{} +0100] "POST /v1/a,b HTTP/1.1" 200 5 "-" "app (x; y)"\n'
ENVOY = '[2026-03-04T10:00:0{}Z] "POST /v1 HTTP/2" 200 - 15 0 22 10 "10.0.0.1" "curl" "id" "host" "10.0.2.1:80"\n'


def lines(*objects):
    return "".join(json.dumps(each) + "\n" for each in objects)


@pytest.mark.parametrize(
    "entry",
    [
        ENVOY.format,
        lambda s: "[pod/gateway-1/envoy] " + ENVOY.format(s),
        lambda s: lines({"start_time": f"2026-03-04T10:00:0{s}Z", "method": "POST", "response_code": 200}),
        lambda s: lines({"ts": START_S + s, "request": {"uri": "/"}, "status": 200, "duration": 0.2}),
        lambda s: lines({"msec": str(START_S + s), "request_time": 0.3, "request": "POST /", "status": "200"}),
        lambda s: lines(
            {"StartUTC": f"2026-03-04T10:00:0{s:.9f}Z", "time": "2026-03-04T10:00:09Z"}
            | {"RequestMethod": "POST", "DownstreamStatus": 200, "RequestCount": 7}
        ),
    ],
    ids=["envoy", "kubectl's prefix", "envoy json", "caddy", "nginx json", "traefik"],
)
def test_an_access_log_gives_each_requests_time(read, entry):
    trace = read("".join(map(entry, (0.5, 3.25, 0.75))))
    assert (trace.arrivals_s.tolist(), trace.epoch_s) == ([0, 0.25, 2.75], START_S + 0.5)


def test_requests_logged_in_whole_seconds_are_spread_within_their_second(read):
    trace = read(COMBINED.format(0) * 100 + COMBINED.format(2) * 50)
    times_s = trace.epoch_s - START_S + trace.arrivals_s
    assert np.bincount(times_s.astype(int)).tolist() == [100, 0, 50]
    assert np.histogram(times_s, bins=10, range=(0, 1))[0].max() < 25


@pytest.mark.parametrize(
    "text",
    [
        "starting\n" + COMBINED.format(0),
        lines(
            {"time": "2026-03-04T10:00:00Z", "msg": "up"}, {"time": "2026-03-04T10:00:01Z", "status": 200, "uri": "/"}
        ),
    ],
)
def test_a_line_that_is_no_request_is_neither_counted_nor_dropped(refusal, text):
    assert "line 1: this is not a request" in refusal(text)


def test_sums_that_have_a_status_are_no_access_log(steps):
    rows = ({"time": START_S + 60 * at, "method": "POST", "status": 200, "count": 120} for at in range(2))
    assert steps(lines(*rows)) == ([0, 60, 120], [2, 2])


@pytest.mark.parametrize("keys", [("prompt_length", "output_length"), ("Prompt Length", "Output Length")])
def test_each_of_an_aibrix_lines_requests_counts(tmp_path, keys):
    one, two, three = ({"prompt": "a", **dict(zip(keys, (10 * n, n), strict=True))} for n in (1, 2, 3))
    ticks = {20: [one, two], 1020: [], 1520: [three]}
    (path := tmp_path / "w").write_text(lines(*({"timestamp": at, "requests": each} for at, each in ticks.items())))
    trace, sizes = read_token_trace(path)
    assert read_trace(path).arrivals_s.tolist() == trace.arrivals_s.tolist() == [0, 0, 1.5]
    assert (sizes.prompts.tolist(), sizes.outputs.tolist()) == ([10, 20, 30], [1, 2, 3])


def wide(header, *rows):
    return f'sep=,\r\n"Time",{header}\r\n' + "".join(f"2026-03-04 10:0{at}:00,{row}\r\n" for at, row in enumerate(rows))


def long(**series):
    rows = (f'"{name}";"2026-03-04 10:0{at}:00";{each}' for name, own in series.items() for at, each in enumerate(own))
    return "\n".join(['"Series";"Time";"Value"', *rows])


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (wide("Traffic", "900 req/s", "1.20K req/s"), {}),
        (wide("Requests", "900 ops/s", "1.20 K ops/s"), {}),
        (wide("Traffic", "54K req/m", "72K req/m"), {}),
        (wide("Traffic", "900", "1.20 K"), {"values": "rate"}),
        (wide('"sum(rate(x_total{a=""b""}[5m]))"', 900, 1200), {}),
        (wide("10.0.0.1:80,10.0.0.2:80", "900 req/s,undefined", "200 req/s,1K req/s"), {"sum_series": True}),
        (wide("200,500", "900 req/s,1 req/s", "1.2K req/s,2 req/s"), {"value_columns": ("200",)}),
        (long(total=[900, 1200]), {}),
        (long(a=[900, 200], b=["null", 1000]), {"sum_series": True}),
        (long(a=[900, 1200], b=[5, 5]), {"value_columns": ("a",)}),
    ],
)
def test_grafanas_exports(steps, text, options):
    assert steps(text, **options) == ([0, 60, 120], [900, 1200])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (wide("Traffic", 5, 6), "--values"),
        (wide("sum(rate(x[5m])) * 60", 5, 6), "--values"),
        (wide("p99", "5 ms", "6 ms"), "'5 ms' in column 'p99' is not a number"),
        (wide("Traffic", "5 req/s", "6 req/m"), "line 4: '6 req/m' in column 'Traffic' has another unit"),
        (wide("a,b", "1 req/s,2 req/s", "1 req/s,2 req/s"), "--value-column"),
        (long(a=[1, 2], b=[1, 2]), "the series are 'a', 'b'; choose with --value-column"),
        (long(**{"increase(x[1m])": [1, 2]}), "--values"),
    ],
)
def test_a_doubtful_export_is_refused(refusal, text, said):
    assert said in refusal(text)


@pytest.mark.parametrize("cell", ["total", "Total", "sum", "# 1", '"a (b; c)"'])
def test_no_text_in_a_cell_drops_its_row(read, cell):
    assert len(read("client,time_s\nweb,0\n" + f"{cell},1\n{cell},3\n").arrivals_s) == 3


def test_a_semicolon_inside_every_row_is_no_separator(read):
    assert len(read("timestamp,agent\n" + "2026-03-04 10:00:00Z,app/3.2 (phone; build 41)\n" * 60).arrivals_s) == 60


@pytest.mark.skipif(not SHARED.is_dir(), reason="the samples are not in ../shared/files")
@pytest.mark.parametrize(
    ("name", "requests"),
    [
        ("clients.csv", 60),
        ("agents.csv", 60),
        ("access.log", 60),
        ("aibrix.jsonl", 300),
        ("grafana-units.csv", 30_000),
        ("grafana-long.csv", 30_000),
    ],
)
def test_the_shared_samples(name, requests):
    trace = read_trace(SHARED / name)
    assert trace.requests_before(trace.duration_s) == requests


@pytest.mark.parametrize(("key", "value"), [("hits", 3000), ("request_count", 3000), ("rps", 50), ("rpm", 3000)])
def test_sums_by_interval_with_a_status_and_a_method_are_no_access_log(tmp_path, key, value):
    rows = ({"timestamp": START_S + 60 * at, "method": "POST", "status": 200, key: value} for at in range(5))
    (tmp_path / "sums.jsonl").write_text(lines(*rows), encoding="utf-8")
    assert read_trace(tmp_path / "sums.jsonl").requests_per_s == pytest.approx(50)
