"""`warmline.Autoscaler`, as a program of one's own uses it."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from warmline import Autoscaler, Pod

SPEC = {
    "scaleTargetRef": {"kind": "Deployment", "name": "detector"},
    "server": {"type": "triton", "model": "detector"},
    "slo": {"latency": "1s"},
    "maxReplicas": 20,
}
START_S = 1_700_000_000.0


def serving(name, at_s, *, rate=4.0, queue_s=0.03, pending=0, counted_from_s=0.0):
    """A pod that takes 100 ms a request, without batching, as it is scraped `at_s` after the start."""
    requests = rate * (at_s - counted_from_s)
    values = {
        "request_success": requests,
        "count": requests,
        "exec_count": requests,
        "request_duration_us": requests * (0.1 + queue_s) * 1e6,
        "queue_duration_us": requests * queue_s * 1e6,
        "compute_infer_duration_us": requests * 0.1 * 1e6,
        "pending_request_count": pending,
    }
    samples = [(f"nv_inference_{key}", {"model": "detector", "version": "1"}, value) for key, value in values.items()]
    return Pod(name, START_S - 3600, START_S - 3500, START_S + at_s, samples)


def run(scaler, pods_at, start_s=15, end_s=600):
    """The count stays that of the pods, whatever is decided."""
    return [scaler.step(START_S + at_s, len(pods_at(at_s)), pods_at(at_s)) for at_s in range(start_s, end_s, 15)]


def test_a_pod_that_holds_the_slo_is_enough():
    first, *_, last = run(Autoscaler(SPEC), lambda at_s: [serving("a", at_s)])
    assert (first.replicas, first.reason, first.attainment) == (1, "Learning", None)
    assert last.replicas == 1 and 0.99 <= last.attainment <= 1


def test_a_growing_queue_adds_replicas():
    last = run(Autoscaler(SPEC), lambda at_s: [serving("a", at_s, rate=10, queue_s=8, pending=10 * at_s)], end_s=90)[-1]
    assert last.replicas > 1 and last.attainment < 0.5
    assert f"1 -> {last.replicas}" in last.message


def test_a_scrape_that_is_given_on_several_ticks_counts_once():
    # Read as no load, or as load that was served twice, it would change the count or the message.
    slow = run(Autoscaler(SPEC), lambda at_s: [serving("a", at_s // 60 * 60)], 60)
    assert {each.replicas for each in slow} == {1}
    assert all(re.search(r"\b4(\.0+)? req/s", each.message) for each in slow[-8:])


def test_a_reset_of_the_counters_is_not_read_as_a_change_of_load():
    def pods(at_s):
        return [serving("a", at_s, counted_from_s=295 if at_s >= 300 else 0)]

    decisions = run(Autoscaler(SPEC), pods)
    assert {each.replicas for each in decisions} == {1}
    assert re.search(r"\b4(\.0+)? req/s", decisions[-1].message)
    assert decisions[-1].attainment >= 0.99


def with_a_start_of_90_s(at_s):
    new = Pod("b", START_S + 60)
    if at_s >= 150:
        new = replace(serving("b", at_s, counted_from_s=150), created_s=START_S + 60, ready_s=START_S + 150)
    return [serving("a", at_s), *[new] * (at_s >= 60)]


def test_a_pod_that_is_not_ready_adds_no_load_and_its_start_is_measured():
    decisions = run(Autoscaler(SPEC), with_a_start_of_90_s)
    assert max(each.replicas for each in decisions[:9]) <= 2
    assert decisions[0].cold_start_s != decisions[-1].cold_start_s == pytest.approx(90, rel=0.15)


def test_what_was_learned_is_saved_and_restored():
    scaler = Autoscaler(SPEC)
    before = run(scaler, with_a_start_of_90_s)[-1]
    restored = Autoscaler(SPEC, saved=json.loads(json.dumps(scaler.save())))
    [after] = run(restored, with_a_start_of_90_s, 600, 601)
    assert (after.cold_start_s, after.attainment) == pytest.approx((before.cold_start_s, before.attainment), abs=1e-3)
    assert after.replicas == 2


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"spec": SPEC | {"slo": {"latency": "fast"}}}, "slo.latency"),
        ({"spec": {key: value for key, value in SPEC.items() if key != "server"}}, "server\n  Field required"),
        ({"spec": SPEC, "tick_s": 0}, "tick_s must be a number of seconds above 0"),
        ({"spec": SPEC, "saved": {"version": 1, "data": "AAAA"}}, "the saved state is damaged"),
    ],
)
def test_bad_input_is_refused_by_name(arguments, said):
    with pytest.raises(ValueError, match=said):
        Autoscaler(**arguments)


def test_the_state_of_another_model_is_refused():
    with pytest.raises(ValueError, match="from another target or model"):
        Autoscaler(SPEC | {"server": {"type": "triton", "model": "other"}}, saved=Autoscaler(SPEC).save())


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import warmline", {"numpy", "pydantic"}),
        ("from warmline import Autoscaler", {"numba", "kubernetes", "kopf", "requests", "typer"}),
    ],
)
def test_an_import_loads_only_what_it_needs(code, unwanted):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "warmline" in loaded and not unwanted & set(loaded)


def test_the_manuals_example_runs(capsys):
    page = (Path(__file__).parents[1] / "docs/backtest.md").read_text()
    [example] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(example, {})
    assert capsys.readouterr().out.startswith("1 ")
