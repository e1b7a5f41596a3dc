import math
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.sim.plain_engine import PlainEngine
from warmline.sim.llm.engine import Engine
from warmline.sim.llm.model import Curve, EngineModel, Objectives, Timings

IDLE_VLLM = Path(__file__).parents[3] / "shared/samples/metrics/vllm_idle.prom"
# Sums of these are exact, so the two engines agree to the bit, also where times tie.
TIMINGS = Timings(Curve((8, 16, 48), (3 / 64, 4 / 64, 12 / 64)), Curve.line(1 / 32, 1 / 512))
SIMPLE = EngineModel(Timings.linear(0.02, 0.001, 0.005), kv_cache_tokens=10_000, step_tokens=100, max_running=8)
COUNTERS = ("prompt_tokens", "output_tokens", "steps", "finished_prompt_tokens", "finished_output_tokens")
HISTOGRAMS = {
    "first_token": "time_to_first_token",
    "token_gap": "inter_token_latency",
    "per_output_token": "request_time_per_output_token",
    "end_to_end": "e2e_request_latency",
    "queue": "request_queue_time",
    "prefill": "request_prefill_time",
    "decode": "request_decode_time",
    "inference": "request_inference_time",
}


def check_against_the_reference(seed):
    random = np.random.default_rng(seed)
    limits = (int(random.choice(values)) for values in ((160, 400, 5000), (16, 64), (3, 16), (2, 8, 1000)))
    model, objectives = EngineModel(TIMINGS, *limits), Objectives(1.0, 0.0625, 4.0)
    times_s = np.sort(random.integers(0, random.choice((500, 5000)), 60)) / 64
    arrivals = list(zip(times_s.tolist(), *random.integers(1, (120, 60), (60, 2)).T.tolist(), strict=True))
    plain, engine, events = PlainEngine(model, arrivals), Engine(model, objectives), []
    looks = [(time_s,) for time_s in (*(random.integers(0, 64 * plain.now_s, 12) / 64).tolist(), plain.now_s + 1)]
    for time_s, *sizes in sorted([*looks, *arrivals], key=lambda each: (each[0], len(each))):
        events += engine.advance(time_s)
        if sizes:
            engine.submit(*sizes)
        else:
            check_metrics(engine.metrics(), plain, time_s)
    assert sorted(events) == sorted(plain.events)
    failures = sum(event.kind == "failed" for event in events)
    ends = {number: kind for kind, number, _ in plain.events}
    late = Counter(
        {0: sum(ends[n] == "finished" and t - arrivals[n][0] > 1 for k, n, t in events if k == "first_token")}
    )
    for place, name in ((1, "per_output_token"), (2, "end_to_end")):
        late[place] = sum(time_s > objectives[place] for time_s in plain.until(name, math.inf))
    assert engine.misses == tuple(failures + late[place] for place in range(3))
    assert (engine.metrics().failures, engine.metrics().preemptions) == (failures, len(plain.records["preemptions"]))
    return Counter(failures=failures, preemptions=engine.metrics().preemptions, late=late.total())


def check_metrics(metrics, plain, time_s):
    for name in COUNTERS:
        assert getattr(metrics, name) == sum(plain.until(name, time_s)), name
    for name in ("running", "waiting", "kv_cache_share"):
        assert getattr(metrics, name) == pytest.approx([0, *plain.until(name, time_s)][-1]), name
    for name in HISTOGRAMS:
        found, times_s = getattr(metrics, name), np.array(plain.until(name, time_s))
        assert (found.requests, found.total_s) == (len(times_s), pytest.approx(times_s.sum())), name
        assert found.within == tuple((times_s <= bound_s).sum() for bound_s in found.bounds_s), name


def test_the_kernel_agrees_with_a_plain_engine_at_any_moment():
    seen = sum(map(check_against_the_reference, range(24)), Counter())
    assert min(seen[name] for name in ("failures", "preemptions", "late")) > 50


def test_the_kernel_also_runs_as_plain_python():
    code = "import sys, tests.sim.test_llm_engine as t\n"
    code += "t.check_against_the_reference(3); assert 'numba' not in sys.modules"
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    subprocess.run(
        [sys.executable, "-c", code], env=environment, cwd=Path(__file__).parents[2], check=True, timeout=300
    )


def test_a_long_prompt_goes_in_chunks_and_is_counted_only_at_its_first_token():
    engine = Engine(SIMPLE)
    engine.submit(250, 3)
    assert (engine.advance(0.3), engine.metrics().prompt_tokens, engine.metrics().running) == ([], 0, 1)
    assert engine.next_step_end_s == pytest.approx(3 * 0.02 + 0.25)
    assert engine.advance(0.32) == [("first_token", 0, pytest.approx(0.31))]
    assert (engine.metrics().prompt_tokens, engine.metrics().end_to_end.requests) == (250, 0)
    assert engine.advance(10) == [("finished", 0, pytest.approx(0.31 + 2 * 0.025))]
    assert engine.next_step_end_s is None


def test_a_request_without_tokens_is_refused():
    with pytest.raises(ValueError, match="at least one prompt token"):
        Engine(SIMPLE).submit(10, 0)


@pytest.mark.skipif(not IDLE_VLLM.exists(), reason="the public samples are not in ../shared")
def test_the_buckets_are_those_of_a_real_vllm():
    families = {family.name: family for family in text_string_to_metric_families(IDLE_VLLM.read_text())}
    for name, real in HISTOGRAMS.items():
        bounds_s = [
            float(each.labels["le"]) for each in families[f"vllm:{real}_seconds"].samples if "le" in each.labels
        ]
        assert [*getattr(Engine(SIMPLE).metrics(), name).bounds_s, math.inf] == bounds_s
